"""One writer per event table format. Each writes a recording's events as soon as the recording is available."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from sed.annotations.writers.audacity import write_audacity
from sed.annotations.writers.dcase import write_dcase
from sed.annotations.writers.json_list import write_json
from sed.annotations.writers.raven import write_raven

OutputFormat = Literal["tsv", "csv", "json", "audacity", "raven"]


class TableWriter(NamedTuple):
    """An output format.

    Attributes:
        write: Writes an iterable of `FileEvents` to a text file. If `has_header`, it takes the keyword `has_times`.
        suffix: Appended to a recording's file name to name its table.
        has_filenames: Whether rows name their recording, so that a table can hold several recordings.
        has_header: Whether a table without events is distinguishable from an empty file.
    """

    write: Callable[..., None]
    suffix: str
    has_filenames: bool = True
    has_header: bool = True


WRITERS: dict[OutputFormat, TableWriter] = {
    "tsv": TableWriter(write_dcase, ".tsv"),
    "csv": TableWriter(partial(write_dcase, delimiter=","), ".csv"),
    "json": TableWriter(write_json, ".json"),
    # Not `.txt`, because NAME.wav.txt is a data set's label file.
    "audacity": TableWriter(write_audacity, ".labels.txt", has_filenames=False, has_header=False),
    "raven": TableWriter(write_raven, ".selections.txt", has_filenames=False),
}
COMBINED_RAVEN_WRITER = TableWriter(partial(write_raven, is_combined=True), ".selections.txt")
