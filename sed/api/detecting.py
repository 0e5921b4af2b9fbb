"""`detect`: the events in recordings."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from sed import __version__
from sed.annotations.writers import OutputFormat
from sed.annotations.writing import FileEvents
from sed.api.audio_inputs import AudioInputs, ErrorLog, PathArgument
from sed.api.batch import DetectionJob, DetectionWorker, Journal, run_batch
from sed.api.destinations import Destinations
from sed.api.loading import fetch_detector
from sed.api.recording_lists import save_recordings
from sed.audio.start_times import StartTime, TimeSource, read_start_time
from sed.errors import SedError
from sed.files import compute_digest
from sed.inference.model_file import DetectorModel
from sed.inference.rules import PerClass
from sed.parallel import get_cpu_count


@dataclass(frozen=True)
class DetectionResult:
    """The `recordings` that were analyzed, in input order, and one message in `errors` per input that failed."""

    recordings: list[FileEvents]
    errors: list[str]


def detect(
    audio: PathArgument | Sequence[PathArgument],
    *,
    model: PathArgument | DetectorModel = "instant",
    output: PathArgument | TextIO | None = None,
    format: OutputFormat | None = None,
    scores: PathArgument | None = None,
    plot: PathArgument | None = None,
    clips: PathArgument | None = None,
    clip_margin: float = 0.0,
    clock_time: bool = False,
    time_source: TimeSource | None = None,
    overwrite: bool = False,
    threshold: PerClass = None,
    release: PerClass = None,
    min_length: PerClass = None,
    min_gap: PerClass = None,
    channel: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    tracking_uri: str | None = None,
) -> DetectionResult:
    """Detect the events in audio files. An interrupted call resumes from the files that it had finished.

    Args:
        audio: Files, directories, wildcard patterns, or `-` for a file on stdin.
        model: `instant`, `block`, a path, an MLflow URI, or a model that has been read.
        output: A file or text stream for the event table, or a directory for one table per recording.
        format: The table format. By default `csv` or `json` if that is the suffix of `output`, otherwise `tsv`.
        scores: A `.tsv`, `.csv` or `.npz` file, or a directory, for the scores of every class at every step.
        plot: A `.png`, `.svg` or `.pdf` file, or a directory, for plots.
        clips: A directory for one WAV file per event, in a subdirectory per class.
        clip_margin: Seconds of audio before and after the event in each clip.
        clock_time: Whether to read each recording's `start_time`, and add the column `time` to the table.
        time_source: `header` or `name`, as the only source of start times. It implies `clock_time`.
        overwrite: Whether to replace files of the same kind that are not unchanged outputs of sedlab.
        threshold: The score that an event must reach: one value, or a mapping from classes, as for the next three.
        release: The lower score at which an event begins and ends.
        min_length: Events shorter than this many seconds are dropped.
        min_gap: Gaps up to this many seconds are bridged.
        channel: The only channel to analyze, counted from 1. By default, all.
        workers: Files to analyze in parallel. By default, one per core.
        scheduler: The address of a Dask scheduler, whose workers see the files at the same paths.
        tracking_uri: The MLflow store that resolves `model`.

    Returns:
        The events of each recording. A file that cannot be read, or whose output in a directory may not be replaced,
        is listed in `errors` and does not stop the others. So is a file without a start time, whose events are kept.

    Raises:
        SedError: If there is no input, the model or a rule is invalid, a single output file may not be replaced,
            no file has the requested start time, or the scheduler is unreachable.
    """
    errors, recordings = ErrorLog(), list[FileEvents]()
    inputs = AudioInputs(audio, errors, skip_clips=clips is not None)
    clock_time = clock_time or time_source is not None
    destinations = Destinations(
        inputs,
        errors,
        output=output,
        output_format=format,
        scores=scores,
        plot=plot,
        clips=clips,
        clip_margin=clip_margin,
        channel=channel,
        clock_time=clock_time,
        overwrite=overwrite,
    )
    start_times = _read_start_times(destinations.jobs, time_source, errors) if clock_time else {}
    if not isinstance(model, DetectorModel):
        model = fetch_detector(model, tracking_uri)
    rules = {"threshold": threshold, "release": release, "min_length": min_length, "min_gap": min_gap}
    worker = DetectionWorker(model, rules, channel)
    output_name = output if isinstance(output, str | Path) else None
    batch_id = compute_digest(
        __version__, Path.cwd(), audio, output_name, worker.detector.fingerprint, worker.detector.rules, channel
    )
    journal = Journal(batch_id if len(inputs.names) > 1 else None)

    def collect(results: Iterator[FileEvents]) -> Iterator[FileEvents]:
        for result in results:
            recordings.append(result._replace(channel=channel or 1, start_time=start_times.get(result.filename)))
            yield recordings[-1]

    workers = workers or get_cpu_count()
    results = run_batch(
        destinations.jobs, worker, journal, errors, workers=workers, scheduler=scheduler, overwrite=overwrite
    )
    with closing(results):
        destinations.write_tables(collect(results))
    journal.remove()
    if output is not None and recordings:
        save_recordings(recordings, destinations.table_location)
    return DetectionResult(recordings, errors.messages)


def _read_start_times(
    jobs: Sequence[DetectionJob], time_source: TimeSource | None, errors: ErrorLog
) -> dict[str, StartTime]:
    """Return the start times by job name. Raises `SedError` if there is none, before any audio is analyzed."""
    start_times, failures = {}, []
    for job in jobs:
        if isinstance(job.source, bytes) or job.source.exists():  # the detection reports a missing file
            try:
                start_times[job.name] = read_start_time(job.source, time_source)
            except SedError as error:
                failures.append(error)
    if failures and not start_times:
        others = f". The other {len(failures) - 1} files have no usable start time either" * (len(failures) > 1)
        raise SedError(f"{failures[0]}{others}")
    for failure in failures:
        errors.add(failure)
    return start_times
