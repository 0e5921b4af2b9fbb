"""Raven's selection table."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TextIO

from sed.annotations.writing import FileEvents, create_table_writer, escape_formula, format_event

_BOUND_COLUMNS = ["Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]
_FILE_COLUMNS = ["Begin File", "Begin Path", "File Offset (s)"]


def write_raven(
    file: TextIO, recordings: Iterable[FileEvents], *, has_times: bool = False, is_combined: bool = False
) -> None:
    """Write one selection per event, which spans `frequency_range` up to the recording's Nyquist frequency.

    Args:
        has_times: Whether to add the column `time`.
        is_combined: Whether to name each selection's file and its offset in it. Begin and end times then run on
            through the sequence of `recordings`, as in a table that Raven writes.
    """
    table, numbers, sequence_seconds = create_table_writer(file), count(1), 0.0
    columns = ["Selection", "View", "Channel", *_BOUND_COLUMNS, *_FILE_COLUMNS * is_combined]
    table.writerow([*columns, "Annotation", "Confidence", *["time"] * has_times])
    for recording in recordings:
        low, high = (round(min(frequency, recording.rate // 2)) for frequency in recording.frequency_range)
        path = Path(recording.filename).absolute()
        for event in recording.events:
            begin, end, label, confidence = format_event(event.shift_times(round(sequence_seconds, 3)))
            row = [next(numbers), "Spectrogram 1", recording.channel, begin, end, low, high]
            row += [escape_formula(path.name), path, f"{event.onset:.3f}"] * is_combined
            table.writerow([*row, label, confidence, *[recording.format_time(event)] * has_times])
        sequence_seconds += recording.seconds
        file.flush()
