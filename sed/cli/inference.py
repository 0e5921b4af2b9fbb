"""`detect`, `stream` and `classify`."""

import json
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from sed.cli.options import TrackingUri, Workers
from sed.errors import SedError

AudioNames = Annotated[list[str], Argument(metavar="AUDIO", help="Files, directories, or - for a file on stdin.")]
ModelName = Annotated[str, Option("--model", metavar="MODEL", help="instant, block, a path, or an MLflow URI.")]
Channel = Annotated[int | None, Option(min=1, metavar="N", help="Analyze only this channel, counted from 1.")]
Threshold = Annotated[list[str] | None, Option(metavar="[CLASS=]X", help="The score that an event must reach.")]
Release = Annotated[list[str] | None, Option(metavar="[CLASS=]X", help="The lower score that bounds an event.")]
MinLength = Annotated[list[str] | None, Option(metavar="[CLASS=]S", help="Drop events shorter than this.")]
MinGap = Annotated[list[str] | None, Option(metavar="[CLASS=]S", help="Bridge gaps up to this long.")]
TimeSource = Annotated[
    Literal["header", "name"] | None,
    Option(metavar="header|name", help="Take start times only from the files' headers, or only from their names."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", metavar=" ", help="Replace outputs that were edited, or not written by sedlab.")
]


def _parse_rules(classes: Sequence[str], *values: list[str] | None) -> dict[str, Any]:
    """Parse the values of `--threshold`, `--release`, `--min-length` and `--min-gap`, in that order."""
    from sed.inference.rules import parse_per_class

    options = zip(("threshold", "release", "min_length", "min_gap"), values, strict=True)
    return {name: parse_per_class(texts, classes) for name, texts in options if texts}


def detect(
    audio: AudioNames,
    model: ModelName = "instant",
    output: Annotated[
        str | None, Option(metavar="PATH", help="A file for the table, or a directory/ for one table per recording.")
    ] = None,
    output_format: Annotated[
        Literal["tsv", "csv", "json", "audacity", "raven"] | None,
        Option(
            "--format", metavar="NAME", help="tsv, csv, json, audacity or raven. Without it, by the output's suffix."
        ),
    ] = None,
    scores: Annotated[
        str | None, Option(metavar="PATH", help="Write scores to a .tsv, .csv, .npz or directory.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="PATH", help="Plot to a .png, .svg, .pdf or directory.")] = None,
    clips: Annotated[str | None, Option(metavar="DIRECTORY", help="Write each event as a WAV file, by class.")] = None,
    clip_margin: Annotated[float, Option(metavar="S", help="Seconds before and after the event in each clip.")] = 0.0,
    clock_time: Annotated[
        bool, Option("--clock-time", metavar=" ", help="Add each event's date and time, from headers or file names.")
    ] = False,
    time_source: TimeSource = None,
    overwrite: Overwrite = False,
    threshold: Threshold = None,
    release: Release = None,
    min_length: MinLength = None,
    min_gap: MinGap = None,
    channel: Channel = None,
    workers: Workers = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler, whose workers see the same files.")
    ] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """List the events in recordings."""
    from sed.api import detecting
    from sed.api.loading import fetch_detector

    detector = fetch_detector(model, tracking_uri)
    result = detecting.detect(
        audio,
        model=detector,
        output=sys.stdout if output in (None, "-") else output,
        format=output_format,
        scores=scores,
        plot=plot,
        clips=clips,
        clip_margin=clip_margin,
        clock_time=clock_time,
        time_source=time_source,
        scheduler=scheduler,
        overwrite=overwrite,
        channel=channel,
        workers=workers,
        **_parse_rules(detector.info.classes, threshold, release, min_length, min_gap),
    )
    raise Exit(1 if result.errors else 0)


def stream(
    rate: Annotated[int | None, Option(metavar="HZ", help="The sample rate; with --mic, the device's default.")] = None,
    channels: Annotated[int | None, Option(metavar="N", help="Interleaved channels; with --mic, 1.")] = None,
    mic: Annotated[bool, Option("--mic", metavar=" ", help="Read the microphone instead of stdin.")] = False,
    device: Annotated[str | None, Option(metavar="NAME", help="The microphone, by number or part of its name.")] = None,
    model: ModelName = "instant",
    threshold: Threshold = None,
    release: Release = None,
    min_length: MinLength = None,
    min_gap: MinGap = None,
    channel: Channel = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Report events as JSON lines while they happen, from raw 16-bit PCM on stdin or from the microphone."""
    from sed.annotations.writing import serialize_event
    from sed.api.loading import fetch_detector
    from sed.audio.live import open_microphone, open_stdin
    from sed.inference.detector import Detector

    if not mic and (rate is None or channels is None):
        raise SedError("raw PCM has no header: give `--rate` and `--channels`, or `--mic`")
    detector = Detector(fetch_detector(model, tracking_uri))
    detector = detector.with_rules(**_parse_rules(detector.classes, threshold, release, min_length, min_gap))
    audio = open_microphone(device, rate, channels or 1) if mic else open_stdin(rate or 0, channels or 0)
    live_stream = detector.stream(audio.rate, audio.channels, channel=channel)

    def print_events(events: list) -> None:
        records = [{"type": "onset", **onset.serialize()} for onset in live_stream.onsets]
        records += [{"type": "event", **serialize_event(event)} for event in events]
        for record in sorted(records, key=lambda record: record["onset"]):
            print(json.dumps({**record, "time": round(live_stream.seconds, 3)}), flush=True)

    try:
        for block in audio.blocks:
            print_events(live_stream.push(block))
    finally:  # close open events, also after an error or Ctrl-C
        print_events(live_stream.flush())


def classify(
    audio: AudioNames,
    model: Annotated[
        str, Option("--model", metavar="MODEL", help="A classifier: a path, or an MLflow URI.")
    ] = "models:/sed-classifier@champion",
    output: Annotated[str | None, Option(metavar="FILE", help="Write the table to a .tsv, .csv or .json.")] = None,
    overwrite: Overwrite = False,
    top: Annotated[int, Option(min=1, metavar="N", help="Rows per clip, the most probable class first.")] = 1,
    workers: Workers = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Give each clip one label."""
    from sed.api import classifying

    result = classifying.classify(
        audio,
        model=model,
        output=sys.stdout if output in (None, "-") else output,
        overwrite=overwrite,
        top=top,
        workers=workers,
        tracking_uri=tracking_uri,
    )
    raise Exit(1 if result.errors else 0)
