"""File name, optional scene, onset, offset and label without a header, as in TUT Sound Events' `meta.txt`."""

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.formats.positional import parse_positional_events
from sed.annotations.formats.tags import starts_with_audio_names
from sed.annotations.table import AnnotationTable
from sed.annotations.text import is_number


def _can_parse(request: ReadRequest) -> bool:
    return bool(request.grid.onset_index)


def _recognizes(request: ReadRequest) -> bool:
    """File names without an audio suffix are accepted only if every row has four cells: name, two times, text."""
    grid = request.grid
    return starts_with_audio_names(grid) or all(
        len(record.cells) == 4 and [*map(is_number, record.cells)] == [False, True, True, False]
        for record in grid.records
    )


def _parse(request: ReadRequest) -> AnnotationTable:
    return parse_positional_events(request, "event table without a header")


FORMAT = TableFormat(_can_parse, _parse, _recognizes)
