"""Running a detector on many files in parallel, and resuming after an interruption."""

import errno
import io
import json
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sed.annotations.events import Event
from sed.annotations.writing import FileEvents, create_table_writer, escape_formula
from sed.api.audio_inputs import ErrorLog
from sed.archive.clips import ClipDestination, write_clips
from sed.errors import SedError
from sed.execution.file_jobs import map_file_jobs
from sed.files import compute_digest, get_cache_directory
from sed.inference.detector import Detector, Scores
from sed.inference.model_file import DetectorModel
from sed.inference.rules import PerClass
from sed.outputs import OutputKind, write_output
from sed.parallel import open_thread_pool
from sed.progress import log_message, track_progress

_MIN_FILES_PER_PROCESS = 100


@dataclass(frozen=True)
class DetectionJob:
    """One recording, and the destinations of its scores, plot and clips if they are to be written."""

    name: str
    source: Path | bytes
    scores_path: Path | None = None
    plot_path: Path | None = None
    clips: ClipDestination | None = None

    def __str__(self) -> str:
        return self.name

    def compute_key(self) -> str:
        """Return a digest that changes when the file does, or "" for a source that cannot be read twice."""
        if isinstance(self.source, bytes) or not self.source.is_file():
            return ""
        status = self.source.stat()
        file_version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return compute_digest(self.name, *file_version, self.scores_path, self.plot_path, self.clips)

    def has_outputs(self, recording: FileEvents) -> bool:
        """Return whether the scores, the plot and the clips of `recording` exist, as far as they were requested."""
        clip_paths = self.clips.plan_clips(recording.events, recording.seconds) if self.clips else ()
        return all(path.exists() for path in (self.scores_path, self.plot_path, *clip_paths) if path)

    def make_absolute(self) -> DetectionJob:
        """Return the job for a worker that has another working directory."""
        return replace(self, source=self.source.absolute()) if isinstance(self.source, Path) else self


class JobResult(NamedTuple):
    """A recording's events, and the content of its scores file and its plot. Only the driver writes files."""

    recording: FileEvents
    scores: bytes = b""
    plot: bytes = b""


class DetectionWorker:
    """A picklable, callable detector that runs one job and returns its result or its error."""

    def __init__(self, model: DetectorModel, rules: Mapping[str, PerClass], channel: int | None) -> None:
        self._model, self._rules, self._channel = model, rules, channel
        self.detector = Detector(model).with_rules(**rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return DetectionWorker, (replace(self._model, weights=b""), self._rules, self._channel)

    def __call__(self, job: DetectionJob) -> JobResult | SedError:
        frequency_range, scores, plot = self.detector.info.front_end.frequency_range, b"", b""
        try:
            keep_scores = bool(job.scores_path or job.plot_path)
            analysis = self.detector.analyze(job.source, channel=self._channel, keep_scores=keep_scores)
            if job.scores_path:
                assert analysis.scores is not None
                scores = _serialize_scores(analysis.scores, job.scores_path.suffix.lower())
            if job.plot_path:
                from sed.reports.detection import plot_detection

                image_format = job.plot_path.suffix.lower().removeprefix(".")
                plot = plot_detection(job.source, job.name, analysis, self._channel, image_format, frequency_range)
        except SedError as error:
            return error
        recording = FileEvents(job.name, analysis.seconds, analysis.rate, analysis.events, frequency_range)
        return JobResult(recording, scores, plot)


def _serialize_scores(scores: Scores, suffix: str) -> bytes:
    content = io.BytesIO()
    if suffix == ".npz":
        np.savez(content, values=scores.values, times=scores.times, classes=scores.classes)
        return content.getvalue()
    delimiter, header = "," if suffix == ".csv" else "\t", io.StringIO()
    create_table_writer(header, delimiter).writerow(["time", *map(escape_formula, scores.classes)])
    content.write(header.getvalue().encode(errors="surrogateescape"))
    number_formats = ["%.3f"] + ["%.5f"] * len(scores.classes)
    np.savetxt(content, np.column_stack([scores.times, scores.values]), number_formats, delimiter)
    return content.getvalue()


class Journal:
    """The results of a batch's finished jobs, as JSON lines in the cache directory.

    Args:
        batch_id: A digest that distinguishes this batch from others, or None to keep no journal.
    """

    def __init__(self, batch_id: str | None) -> None:
        self.path = Path(os.devnull)
        if batch_id:
            with suppress(OSError):  # a batch also runs without a cache
                (path := get_cache_directory() / f"detect-{batch_id}.jsonl").touch()
                self.path = path

    def read(self) -> dict[str, FileEvents]:
        """Return the results by job key, skipping any line that an interruption left incomplete."""
        results = {}
        for line in self.path.read_text(encoding="utf-8", errors="replace").splitlines():
            with suppress(ValueError, TypeError):
                key, name, seconds, rate, events, (low, high) = json.loads(line)
                results[key] = FileEvents(name, seconds, rate, [Event(*event) for event in events], (low, high))
        return results

    def append(self, key: str, result: FileEvents) -> None:
        events = [astuple(event) for event in result.events]
        record = [key, result.filename, result.seconds, result.rate, events, result.frequency_range]
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(record)}\n")  # the first line break ends an incomplete line

    def remove(self) -> None:
        if self.path.is_file():
            self.path.unlink(missing_ok=True)


def run_batch(
    jobs: Sequence[DetectionJob],
    worker: DetectionWorker,
    journal: Journal,
    errors: ErrorLog,
    *,
    workers: int,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Generator[FileEvents]:
    """Yield the events of each job in order, from `journal` if it has finished before. Failures go to `errors`.

    A recording whose scores, plot or clips cannot be written is a failure.
    """
    keys, journaled = [job.compute_key() for job in jobs], journal.read()
    finished = {
        key: journaled[key]
        for job, key in zip(jobs, keys, strict=True)
        if key in journaled and job.has_outputs(journaled[key])
    }
    pending = [job for job, key in zip(jobs, keys, strict=True) if key not in finished]
    if finished:
        log_message(f"Resuming an earlier run, which finished {len(finished)} of {len(jobs)} files.")
    # Matplotlib's settings are not thread-safe.
    min_items = 0 if any(job.plot_path for job in pending) else _MIN_FILES_PER_PROCESS
    items = [job.make_absolute() for job in pending] if scheduler else pending
    with ExitStack() as stack:
        results = stack.enter_context(
            map_file_jobs(worker, items, workers=workers, scheduler=scheduler, min_items_per_process=min_items)
        )
        if scheduler:
            results = map(_localize_error, pending, results, strict=True)
        write_outputs = partial(_write_outputs, overwrite=overwrite)
        recordings: Iterator[FileEvents | SedError]
        if any(job.clips for job in pending):  # clips decode the recording again
            pool = stack.enter_context(open_thread_pool(workers))
            recordings = pool.map(write_outputs, pending, results, buffersize=workers)
        else:
            recordings = map(write_outputs, pending, results, strict=True)
        for key in track_progress(keys, "Detecting", len(keys)) if len(keys) > 1 else keys:
            recording = finished[key] if key in finished else next(recordings)
            if isinstance(recording, SedError):
                errors.add(recording)
                continue
            if key and key not in finished:
                journal.append(key, recording)
            yield recording


def _localize_error(job: DetectionJob, result: JobResult | SedError) -> JobResult | SedError:
    """Name the file in a Dask worker's error as a local run does, unless only the worker lacks the file."""
    if not isinstance(result, SedError) or isinstance(job.source, bytes):
        return result
    if str(result).endswith(os.strerror(errno.ENOENT)) and job.source.exists():
        return SedError(f"{result} on a Dask worker; every worker needs the recordings at the same path")
    return SedError(str(result).replace(str(job.source.absolute()), str(job.source), 1))


def _write_outputs(job: DetectionJob, result: JobResult | SedError, *, overwrite: bool) -> FileEvents | SedError:
    if isinstance(result, SedError):
        return result
    outputs = [(job.scores_path, OutputKind.SCORES, result.scores), (job.plot_path, OutputKind.PLOT, result.plot)]
    try:
        for path, kind, content in outputs:
            if path:
                with write_output(path, kind, overwrite=overwrite) as temporary_path:
                    temporary_path.write_bytes(content)
        if job.clips:
            write_clips(job.source, result.recording.events, result.recording.seconds, job.clips)
    except SedError as error:
        return error
    return result.recording
