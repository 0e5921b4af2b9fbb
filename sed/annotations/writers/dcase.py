"""DCASE's event list, with a confidence column."""

from collections.abc import Iterable
from typing import TextIO

from sed.annotations.writing import FileEvents, create_table_writer, escape_filename, format_event


def write_dcase(
    file: TextIO, recordings: Iterable[FileEvents], *, delimiter: str = "\t", has_times: bool = False
) -> None:
    """Write a header and one row per event. `has_times` adds the column `time`."""
    table = create_table_writer(file, delimiter)
    table.writerow(["filename", "onset", "offset", "event_label", "confidence", *["time"] * has_times])
    for recording in recordings:
        filename = escape_filename(recording.filename)
        for event in recording.events:
            table.writerow([filename, *format_event(event), *[recording.format_time(event)] * has_times])
        file.flush()
