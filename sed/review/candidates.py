"""The spans that are offered for review, and their order."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Literal

from sed.annotations.columns import find_time_columns
from sed.annotations.grid import read_grid
from sed.annotations.reading import read_table
from sed.annotations.rows import parse_times
from sed.annotations.table import ColumnOptions, TableKind
from sed.annotations.text import parse_number
from sed.datasets.verdicts import Verdict, get_table_filename
from sed.errors import SedError, combine_problems
from sed.files import compute_digest

Order = Literal["score", "uncertainty"]
MIN_SECONDS = 0.005
FIND_COLUMNS = ("filename", "onset", "offset", "similarity")
_SPREAD_POOL = 100  # candidates among which recordings take turns, so that spreading keeps the rough order


@dataclass(frozen=True)
class Candidate:
    """A span in seconds that may hold class `label`. `filename` is as in the verdict table."""

    filename: str
    onset: float
    offset: float
    label: str
    score: float

    @cached_property
    def identifier(self) -> str:
        """A digest that the score does not affect. The prefix keeps a spreadsheet from reading it as a number."""
        return "c" + compute_digest(self.filename, f"{self.onset:.3f}", f"{self.offset:.3f}", self.label)


def _read_rows(events: Path, label: str | None) -> list[tuple[str, Candidate]]:
    """Return the location and the candidate of each row, with the file name as it is written."""
    grid = read_grid(events, ColumnOptions())
    if tuple(grid.column_names) != FIND_COLUMNS:
        table = read_table(events)
        if table.problems or table.kind is not TableKind.EVENTS:
            raise combine_problems(table.problems or [f"{events}: has no onsets and offsets"])
        return [
            (row.location, Candidate(row.file, event.onset, event.offset, event.label, event.confidence))
            for row in table.rows
            if (event := row.event) and label in (None, event.label)
        ]
    if not label:
        raise SedError(f"{events}: the results of `find` have no class; name it with --label")
    rows, time_columns = [], find_time_columns(grid)
    assert time_columns is not None
    for record in grid.records:
        if record.error:
            raise SedError(record.error)
        score = parse_number(record.get_cell(3), record.location)
        rows.append((record.location, Candidate(record.get_cell(0), *parse_times(record, time_columns), label, score)))
    return rows


def _resolve_recording(name: str, events: Path, location: str) -> Path:
    if not name:
        raise SedError(f"{events}: has no filename column; review the TSV or CSV that `detect` or `find` writes")
    spellings = (name, unicodedata.normalize("NFD", name))  # `read_table` returns NFC
    for spelling in spellings:
        if paths := {path.resolve() for path in (Path(spelling), events.parent / spelling) if path.is_file()}:
            break
    if len(paths) != 1:
        cause = "there is such a file both" if paths else "there is no such file, neither"
        raise SedError(f"{location}: {name}: {cause} in the current directory {'and' if paths else 'nor'} by the table")
    return paths.pop()


def read_candidates(events: Path, data: Path, label: str | None) -> list[Candidate]:
    """Read the table that `find` or `detect` wrote.

    Args:
        events: Its file names are relative to the current directory or to its own.
        data: The directory of the verdict table.
        label: The class of the results of `find`, or the only class to take from those of `detect`.

    Raises:
        SedError: If the table is invalid or empty, or a recording is missing.
    """
    filenames, candidates = dict[str, str](), []
    for location, row in _read_rows(events, label):
        if row.filename not in filenames:
            filenames[row.filename] = get_table_filename(_resolve_recording(row.filename, events, location), data)
        onset = round(row.onset, 3)
        offset = round(max(row.offset, onset + MIN_SECONDS), 3)
        candidates.append(Candidate(filenames[row.filename], onset, offset, row.label, row.score))
    if not candidates:
        raise SedError(f"{events}: has no events{f' of the class {label}' if label else ''} to review")
    return candidates


def remove_decided(candidates: Iterable[Candidate], verdicts: Sequence[Verdict]) -> list[Candidate]:
    """Return the candidates without those of which another candidate's verdict on their class covers over half."""
    by_recording, reviewed = defaultdict(list), {verdict.candidate for verdict in verdicts}
    for verdict in verdicts:
        by_recording[verdict.filename, verdict.label].append(verdict)

    def is_decided(candidate: Candidate) -> bool:
        others = by_recording.get((candidate.filename, candidate.label), ())
        overlaps = (min(candidate.offset, other.offset) - max(candidate.onset, other.onset) for other in others)
        return max(overlaps, default=0) > (candidate.offset - candidate.onset) / 2

    return [item for item in candidates if item.identifier in reviewed or not is_decided(item)]


def estimate_boundaries(decided: Iterable[tuple[Candidate, bool]], default: float) -> Mapping[str, float]:
    """Return the score that best separates each class's accepted (True) and rejected candidates, if it has both."""
    by_label = defaultdict(list)
    for candidate, is_accepted in decided:
        by_label[candidate.label].append((candidate.score, is_accepted))
    boundaries = defaultdict[str, float](lambda: default)
    for label, rows in by_label.items():
        if len({is_accepted for _, is_accepted in rows}) == 2:
            rows.sort()
            balance, splits = 0, []
            for (score, is_accepted), (next_score, _) in pairwise(rows):
                balance += -1 if is_accepted else 1
                splits.append((balance, (score + next_score) / 2))
            boundaries[label] = max(splits)[1]
    return boundaries


def order_candidates(
    candidates: Iterable[Candidate], order: Order, boundaries: Mapping[str, float], *, spread: bool
) -> list[Candidate]:
    """Sort by descending score or by the distance to the class's boundary. With `spread`, recordings take turns."""
    ordered = sorted(candidates, key=lambda c: -c.score if order == "score" else abs(c.score - boundaries[c.label]))
    if not spread:
        return ordered
    counts, keys = Counter[tuple[int, str]](), []
    for position, candidate in enumerate(ordered):
        pool = position // _SPREAD_POOL
        keys.append((pool, counts[pool, candidate.filename], position))
        counts[pool, candidate.filename] += 1
    return [ordered[position] for _, _, position in sorted(keys)]
