"""`review`: serve the page on which candidates are judged, and retrain from the verdicts."""

import os
import re
import subprocess
import sys
import time
import webbrowser
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from sed.annotations.rows import normalize_label
from sed.api.audio_inputs import ErrorLog, PathArgument
from sed.api.embedding import DEFAULT_ENCODER, list_recordings, open_index, update_index
from sed.datasets.inventory import take_inventory
from sed.datasets.layouts.verdicts import check_reviewed_names
from sed.datasets.options import DatasetOptions
from sed.datasets.verdicts import VERDICTS_TABLE, Verdict, get_table_filename, read_verdicts
from sed.errors import SedError
from sed.features.config import FrequencyRange
from sed.progress import log_message
from sed.review.candidates import Candidate, read_candidates
from sed.review.reranking import rank_archive
from sed.review.rounds import Retrainer
from sed.review.server import serve_review
from sed.review.session import ReviewSession

RECIPE = "review"
_UNWRITABLE_NAME = re.compile(r"[\r\n\ud800-\udfff]")  # in a line of UTF-8
_OUTCOME_LINE = re.compile(r"^(?:error: (?s:.*)|warning: .*|.* champion\b.*)", re.MULTILINE)


@dataclass(frozen=True)
class ReviewResult:
    """The verdict table, and its number of rows with each decision."""

    table: Path
    accepted_count: int
    rejected_count: int
    unsure_count: int


class _TrainingCommand:
    """Runs `sedlab train` in a process, so that it neither slows the page nor outlives it."""

    def __init__(self, data: Path, options: dict[str, str | None], tracking_uri: str | None) -> None:
        arguments = [f"--{name}={value}" for name, value in options.items() if value]
        self._command = [sys.executable, "-P", "-m", "sed", "train", str(data.absolute()), *arguments]
        # Not an argument, because other users can see those, and the URI may hold a password.
        self._environment = os.environ | ({"MLFLOW_TRACKING_URI": tracking_uri} if tracking_uri else {})
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._is_stopped = Lock(), False

    def run(self) -> str:
        """Return the model's URI and the promotion's outcome. Raises `SedError` with the command's error."""
        pipe = subprocess.PIPE
        with self._lock:
            if self._is_stopped:
                raise SedError("The review has ended.")
            self._process = subprocess.Popen(
                self._command, env=self._environment, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
            )
        uri, messages = self._process.communicate()
        outcome = " ".join(_OUTCOME_LINE.findall(messages)).removeprefix("error: ").strip()
        if self._process.returncode and self._is_stopped:
            raise SedError("The training was stopped; the next round resumes it if DATA is unchanged.")
        if self._process.returncode:
            raise SedError(f"No detector was trained: {outcome or messages[-500:]}")
        return f"Trained {uri.strip()}. {outcome}".strip()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
        if self._process:
            self._process.terminate()
            self._process.wait()


@contextmanager
def open_review(
    events: PathArgument,
    *,
    data: PathArgument,
    label: str | None = None,
    archive: PathArgument | Sequence[PathArgument] = (),
    name: str | None = None,
    recipe: str = RECIPE,
    encoder: str = DEFAULT_ENCODER,
    frequency_range: FrequencyRange | None = None,
    port: int = 0,
    tracking_uri: str | None = None,
    experiment: str | None = None,
) -> Iterator[str]:
    """Serve the review page on loopback while the block runs, and yield its address.

    Args:
        events: The table that `find` or `detect` wrote.
        data: The data set's directory, in which `verdicts.tsv` is created or extended.
        label: The class of the results of `find`, or the only class to review among those of `detect`.
        archive: The recordings that retraining ranks, besides those that `events` and the verdicts name.
        name: Register each round's detector as NAME-instant.
        recipe: The recipe that each round trains.
        encoder, frequency_range: As in `embed`. They also apply to training.
        port: The TCP port, or 0 for any free one.
        tracking_uri, experiment: As in `train`.

    Raises:
        SedError: If an argument, the events or the verdict table is invalid.
    """
    if (data := Path(data)).exists() and not data.is_dir():
        raise SedError(f"{data}: --data must be a directory, in which {VERDICTS_TABLE} is kept")
    candidates = read_candidates(Path(events), data, normalize_label(label) if label else None)
    listed = set(list_recordings(archive, ErrorLog()) if archive else ())
    filenames = {candidate.filename for candidate in candidates} | {get_table_filename(path, data) for path in listed}
    if invalid := sorted(filter(_UNWRITABLE_NAME.search, filenames)):
        raise SedError(f"{invalid[0]!r}: {VERDICTS_TABLE} cannot hold a name with a line break or invalid UTF-8")
    if data.is_dir():
        check_reviewed_names(take_inventory(data, "detection", DatasetOptions()), filenames)
    session = ReviewSession(data, candidates)

    def rank(verdicts: Sequence[Verdict]) -> list[Candidate]:
        if not any(verdict.decision == "accepted" for verdict in verdicts):
            raise SedError("Accept at least one candidate before retraining.")
        names = filenames.union(verdict.filename for verdict in verdicts)
        recordings = sorted({(data / filename).resolve() for filename in names})
        index = open_index(sorted(listed) or recordings, encoder, frequency_range)
        return rank_archive(index, update_index(index, recordings, ErrorLog())[0], verdicts, data)

    options = {"recipe": recipe, "encoder": encoder, "name": name, "experiment": experiment}
    options["frequency-range"] = frequency_range and "{},{}".format(*frequency_range)
    training = _TrainingCommand(data, options, tracking_uri)
    try:
        high = frequency_range[1] if frequency_range else None
        with serve_review(session, Retrainer(session, rank, training.run), high, port) as address:
            yield address
    finally:
        training.stop()


def review(events: PathArgument, *, data: PathArgument, open_browser: bool = True, **options: Any) -> ReviewResult:
    """Serve the review page until Ctrl-C. `events`, `data` and `options` are those of `open_review`."""
    table = Path(data) / VERDICTS_TABLE
    with suppress(KeyboardInterrupt), open_review(events, data=data, **options) as address:
        log_message(f"Review at {address}\nEach verdict is saved at once in {table}. Ctrl-C stops.")
        if open_browser:
            webbrowser.open(address)
        while True:
            time.sleep(3600)
    counts = Counter(verdict.decision for verdict in (read_verdicts(table) if table.exists() else ()))
    return ReviewResult(table, counts["accepted"], counts["rejected"], counts["unsure"])
