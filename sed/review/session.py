"""The state of a review: the candidates in memory, and the verdicts in their table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

from filelock import FileLock

from sed.datasets.verdicts import VERDICTS_TABLE, Verdict, read_verdicts, write_verdicts
from sed.errors import SedError
from sed.files import remove_partial_files
from sed.review.candidates import Candidate, Order, estimate_boundaries, order_candidates, remove_decided


class VerdictConflict(SedError):
    """Another tab or process has changed a candidate's verdicts since the caller read them."""


class ReviewSession:
    """Thread-safe. The table is read again whenever it has changed, so several processes can review together.

    Args:
        data: The directory of the verdict table, which is created if needed.
        candidates: The first round's.
    """

    def __init__(self, data: Path, candidates: Sequence[Candidate]) -> None:
        data.mkdir(parents=True, exist_ok=True)
        self.data, self.table_path, self.round_number = data, data / VERDICTS_TABLE, 0
        self._lock, self._file_lock = RLock(), FileLock(data / f".{VERDICTS_TABLE}.lock")
        self._verdicts, self._table_version = list[Verdict](), None
        self._known = dict[str, Candidate]()  # of all rounds, since a tab may still show an earlier one
        remove_partial_files(self.table_path)
        self.start_round(candidates, min(candidate.score for candidate in candidates))

    def start_round(self, candidates: Iterable[Candidate], boundary: float) -> None:
        """Replace the candidates. The score `boundary` is the most uncertain one until verdicts show another."""
        with self._lock:
            self._current = {item.identifier: item for item in remove_decided(candidates, self.get_verdicts())}
            self._known |= self._current
            self._boundary, self.round_number = boundary, self.round_number + 1
            self._labels = {candidate.label for candidate in self._known.values()}

    def _get_table_version(self) -> Any:
        try:
            status = self.table_path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def get_verdicts(self) -> list[Verdict]:
        """Return the rows of the table. Raises `SedError` if an edit has made it invalid."""
        with self._lock:
            if (version := self._get_table_version()) != self._table_version:
                self._verdicts = read_verdicts(self.table_path) if version else []
                self._table_version = version
            return self._verdicts

    def get_candidate(self, identifier: str) -> Candidate | None:
        """Return a candidate of any round."""
        return self._known.get(identifier)

    def get_labels(self) -> list[str]:
        """Return the classes of all candidates and verdicts."""
        return sorted(self._labels.union(verdict.label for verdict in self.get_verdicts()))

    def get_candidate_verdicts(self, candidate: Candidate) -> list[Verdict]:
        return [verdict for verdict in self.get_verdicts() if verdict.candidate == candidate.identifier]

    def save_verdicts(self, candidate: Candidate, verdicts: Sequence[Verdict], previous: Sequence[Verdict]) -> None:
        """Replace a candidate's rows in the table. Without `verdicts`, it is unreviewed again.

        Raises:
            VerdictConflict: If its rows are not `previous`.
        """
        with self._lock, self._file_lock:
            if (stored := self.get_candidate_verdicts(candidate)) != list(previous):
                raise VerdictConflict("This candidate was reviewed in another tab. Its saved verdict is shown.")
            other_cells = {verdict.label: verdict.other_cells for verdict in stored}
            rows = [verdict for verdict in self._verdicts if verdict.candidate != candidate.identifier]
            rows += [replace(verdict, other_cells=other_cells.get(verdict.label, {})) for verdict in verdicts]
            write_verdicts(self.table_path, rows)
            self._verdicts, self._table_version = rows, self._get_table_version()

    def _list_reviewed(self) -> list[tuple[Candidate, str]]:
        """Return this round's reviewed candidates, each with the decision on its own class."""
        with self._lock:
            pairs = ((self._current.get(verdict.candidate), verdict) for verdict in self.get_verdicts())
            return [(item, verdict.decision) for item, verdict in pairs if item and item.label == verdict.label]

    def get_progress(self) -> dict[str, int]:
        """Return this round's number, its `candidates` and their decisions, and the table's total of `verdicts`."""
        counts = Counter(decision for _, decision in self._list_reviewed())
        totals = {"round": self.round_number, "candidates": len(self._current), "verdicts": len(self.get_verdicts())}
        return totals | {decision: counts[decision] for decision in ("accepted", "rejected", "unsure")}

    def list_pending(self, order: Order, *, spread: bool) -> list[Candidate]:
        """Return this round's candidates that have no verdict, in the order in which to review them."""
        with self._lock:
            reviewed = {verdict.candidate for verdict in self.get_verdicts()}
            pending = [candidate for identifier, candidate in self._current.items() if identifier not in reviewed]
            decided = [(item, value == "accepted") for item, value in self._list_reviewed() if value != "unsure"]
        return order_candidates(pending, order, estimate_boundaries(decided, self._boundary), spread=spread)
