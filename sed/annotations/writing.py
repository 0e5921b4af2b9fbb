"""What the writers of event tables have in common. The formats are in `sed.annotations.writers`."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from sed.annotations.events import Event
from sed.audio.start_times import StartTime
from sed.files import write_atomically

DEFAULT_FREQUENCY_RANGE = (0.0, 8000.0)


class FileEvents(NamedTuple):
    """The events of one recording.

    Attributes:
        filename: The recording's path, as it appears in a table.
        seconds: Its duration.
        rate: Its sample rate in Hz.
        events: The events, ordered by onset.
        frequency_range: The lowest and highest frequency in Hz that the model analyzed.
        channel: The channel that was analyzed, counted from 1. It is 1 if all were.
        start_time: The clock time of the first sample, if it was requested and is known.
    """

    filename: str
    seconds: float
    rate: int
    events: Sequence[Event]
    frequency_range: tuple[float, float] = DEFAULT_FREQUENCY_RANGE
    channel: int = 1
    start_time: StartTime | None = None

    def format_time(self, event: Event) -> str:
        """Return the clock time of an event's onset in ISO 8601, or an empty string without a `start_time`."""
        return self.start_time.format_time(event.onset) if self.start_time else ""


def escape_formula(text: str, prefix: str = "'") -> str:
    """Prepend `prefix` if a spreadsheet would evaluate `text` as a formula."""
    return prefix + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def escape_filename(filename: str) -> str:
    """Return an equivalent path that a spreadsheet does not evaluate as a formula."""
    return escape_formula(filename, "./")


def serialize_event(event: Event) -> dict[str, Any]:
    """Return the JSON object of an event."""
    return {
        "onset": event.onset,
        "offset": event.offset,
        "label": event.label,
        "confidence": round(event.confidence, 4),
    }


def format_event(event: Event) -> tuple[str, str, str, str]:
    """Return the table cells of an event: onset, offset, label and confidence."""
    return f"{event.onset:.3f}", f"{event.offset:.3f}", escape_formula(event.label), f"{event.confidence:.4f}"


def create_table_writer(file: TextIO, delimiter: str = "\t") -> Any:
    """Return a `csv.writer` with Unix line endings."""
    return csv.writer(file, delimiter=delimiter, lineterminator="\n")


def open_utf8(path: Path) -> TextIO:
    """Open `path` for writing UTF-8, preserving file names that are not valid Unicode."""
    return path.open("w", encoding="utf-8", errors="surrogateescape", newline="")


@contextmanager
def open_text_output(path: Path) -> Iterator[TextIO]:
    """Yield a text file that atomically becomes `path` if the block succeeds."""
    with write_atomically(path) as temporary_path, open_utf8(temporary_path) as file:
        yield file
