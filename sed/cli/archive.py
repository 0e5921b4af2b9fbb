"""`embed`, `find` and `review`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sed.cli.options import Experiment, TrackingUri, Workers
from sed.errors import SedError

Audio = Annotated[list[str], Argument(metavar="AUDIO...", help="Recordings, or directories of them.")]
EncoderName = Annotated[
    str, Option("--encoder", metavar="NAME", help="whisper-tiny, -base or -small, a hub ID, a directory or a .onnx.")
]
RangeText = Annotated[
    str | None, Option("--frequency-range", metavar="LOW,HIGH", help="In Hz; without it, by the sample rate.")
]
_DEFAULT_ENCODER = "whisper-base"


def _parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise SedError(f"--frequency-range takes LOW,HIGH in Hz, such as 0,16000, not {text!r}") from None
    return low, high


def embed(
    audio: Audio,
    encoder: EncoderName = _DEFAULT_ENCODER,
    frequency_range: RangeText = None,
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Embed on this Dask scheduler's workers.")] = None,
) -> None:
    """Build or update the embedding index of an archive. Only new and changed files are read."""
    from sed.api import embedding

    result = embedding.embed(
        audio, encoder=encoder, frequency_range=_parse_range(frequency_range), workers=workers, scheduler=scheduler
    )
    print(f"{result.file_count} files ({result.hours:.2f} hours) are indexed, {result.embedded_count} of them now.")
    print(f"Index: {result.directory}")
    raise Exit(bool(result.errors))


def find(
    audio: Audio,
    like: Annotated[list[str], Option(metavar="EXAMPLE", help="A file, or FILE@ONSET-OFFSET in seconds. Repeatable.")],
    unlike: Annotated[list[str] | None, Option(metavar="EXAMPLE", help="A sound to rank low. Repeatable.")] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="The number of results.")] = 50,
    encoder: EncoderName = _DEFAULT_ENCODER,
    frequency_range: RangeText = None,
    workers: Workers = None,
) -> None:
    """Search an archive for sounds like some examples, and print the best matches as TSV."""
    from sed.annotations.writing import create_table_writer, escape_filename
    from sed.api import finding

    result = finding.find(
        audio,
        like=like,
        unlike=unlike or (),
        top=top,
        encoder=encoder,
        frequency_range=_parse_range(frequency_range),
        workers=workers,
    )
    table = create_table_writer(sys.stdout)
    table.writerow(["filename", "onset", "offset", "similarity"])
    for match in result.matches:
        times = f"{match.onset:.3f}", f"{match.offset:.3f}"
        table.writerow([escape_filename(match.filename), *times, f"{match.similarity:.4f}"])
    raise Exit(bool(result.errors))


def review(
    events: Annotated[Path, Argument(metavar="EVENTS", help="The table that `find` or `detect` wrote.")],
    data: Annotated[Path, Option("--data", metavar="DATA", help="The directory that receives verdicts.tsv.")],
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class of `find`'s results, or the only one to review.")
    ] = None,
    archive: Annotated[
        list[str] | None, Option(metavar="AUDIO", help="What retraining ranks, besides EVENTS' files. Repeatable.")
    ] = None,
    name: Annotated[str | None, Option(metavar="PREFIX", help="Register each detector as PREFIX-instant.")] = None,
    recipe: Annotated[str, Option(metavar="NAME", help="The recipe that retraining uses.")] = "review",
    encoder: EncoderName = _DEFAULT_ENCODER,
    frequency_range: RangeText = None,
    port: Annotated[int, Option(min=0, max=65_535, metavar="N", help="The page's port; 0: any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    tracking_uri: TrackingUri = None,
    experiment: Experiment = None,
) -> None:
    """Accept or reject the results of `find` or `detect` on a local page, and retrain from the verdicts."""
    from sed.api import reviewing

    result = reviewing.review(
        events,
        data=data,
        open_browser=browser,
        label=label,
        archive=archive or (),
        name=name,
        recipe=recipe,
        encoder=encoder,
        frequency_range=_parse_range(frequency_range),
        port=port,
        tracking_uri=tracking_uri,
        experiment=experiment,
    )
    counts = f"{result.accepted_count} accepted, {result.rejected_count} rejected, {result.unsure_count} unsure"
    print(f"{result.table}: {counts}")
