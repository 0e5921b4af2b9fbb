"""The verdict table: what a reviewer decided about spans of recordings that are otherwise unlabelled."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast, get_args

from sed.annotations.columns import TimeColumns
from sed.annotations.grid import Record
from sed.annotations.rows import parse_label, parse_times
from sed.annotations.text import read_records
from sed.annotations.writing import create_table_writer, escape_filename, escape_formula, open_utf8
from sed.errors import SedError, combine_problems
from sed.files import write_atomically

VERDICTS_TABLE = "verdicts.tsv"
Decision = Literal["accepted", "rejected", "unsure"]
_REQUIRED_COLUMNS = ("filename", "onset", "offset", "event_label", "verdict")
_COLUMNS = (*_REQUIRED_COLUMNS, "candidate")


@dataclass(frozen=True, slots=True)
class Verdict:
    """A decision on whether class `label` is active from `onset` to `offset`, in seconds.

    Attributes:
        filename: The recording's POSIX path, relative to the table's directory or absolute.
        candidate: The identifier of the reviewed candidate. Its rows are replaced together.
        other_cells: The cells of the columns that the user has added, by column name.
    """

    filename: str
    onset: float
    offset: float
    label: str
    decision: Decision
    candidate: str = ""
    other_cells: dict[str, str] = field(default_factory=dict, compare=False)
    location: str = field(default="", compare=False)


def get_table_filename(recording: Path, data: Path) -> str:
    """Return the `filename` of a recording in the verdict table of the directory `data`."""
    with suppress(ValueError):  # another drive has no relative path
        return Path(os.path.relpath(recording.resolve(), data.resolve())).as_posix()
    return recording.resolve().as_posix()


def _parse_verdict(location: str, cells: dict[str, str]) -> Verdict:
    onset, offset = parse_times(Record(location, [cells["onset"], cells["offset"]]), TimeColumns(0, 1, False))
    label, decision = parse_label(cells["event_label"], location), cells["verdict"].lower()
    if not label or not cells["filename"]:
        raise SedError(f"{location}: a verdict needs a filename and an event_label")
    if decision not in get_args(Decision):
        raise SedError(f"{location}: the verdict must be accepted, rejected or unsure, not {cells['verdict']!r}")
    other_cells = {name: cell for name, cell in cells.items() if name not in _COLUMNS}
    filename, candidate = cells["filename"].removeprefix("./"), cells.get("candidate", "")
    return Verdict(filename, onset, offset, label, cast(Decision, decision), candidate, other_cells, location)


def read_verdicts(path: Path) -> list[Verdict]:
    """Return the rows of a verdict table. Raises `SedError` with the line of each invalid row."""
    verdicts, problems = [], []
    for location, cells in read_records(path, _REQUIRED_COLUMNS):
        try:
            verdicts.append(_parse_verdict(location, cells))
        except SedError as error:
            problems.append(str(error))
    if problems:
        raise combine_problems(problems)
    return verdicts


def _format_cells(verdict: Verdict, other_columns: Iterable[str]) -> list[str]:
    # A line that starts with `#` would be read as a comment.
    filename = f"./{verdict.filename}" if verdict.filename.startswith(("#", " ")) else escape_filename(verdict.filename)
    times = (f"{seconds:.3f}" for seconds in (verdict.onset, verdict.offset))
    other_cells = (verdict.other_cells.get(name, "") for name in other_columns)
    return [filename, *times, escape_formula(verdict.label), verdict.decision, verdict.candidate, *other_cells]


def write_verdicts(path: Path, verdicts: Sequence[Verdict]) -> None:
    """Replace a verdict table atomically, and only once the new content is on the disk."""
    other_columns = list(dict.fromkeys(name for verdict in verdicts for name in verdict.other_cells))
    with write_atomically(path) as temporary_path, open_utf8(temporary_path) as file:
        table = create_table_writer(file)
        table.writerow([*_COLUMNS, *other_columns])
        table.writerows(_format_cells(verdict, other_columns) for verdict in verdicts)
        file.flush()
        os.fsync(file.fileno())
