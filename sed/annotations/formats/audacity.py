"""Onset, offset and label without a header: Audacity labels, TUT's `.ann` files and NIGENS' sidecars."""

import re
from dataclasses import replace

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.formats.birdnet import NO_DETECTION_LABEL
from sed.annotations.formats.positional import parse_positional_events
from sed.annotations.grid import WHITESPACE, Grid, is_majority
from sed.annotations.table import AnnotationTable
from sed.annotations.text import is_number

_MILLISECOND_TIME = re.compile(r"\d+\.\d{3}")


def _can_parse(request: ReadRequest) -> bool:
    grid = request.grid
    return not grid.header and (grid.onset_index == 0 or not grid.records)


def _recognizes(request: ReadRequest) -> bool:
    grid = request.grid
    if grid.delimiter == "\t" or not grid.records:
        return True
    # Prose may contain a line that starts with two numbers.
    cell_count = 1 if grid.delimiter == WHITESPACE else 2
    return is_majority(any(map(is_number, record.cells[:cell_count])) for record in grid.records)


def _is_detect_output(grid: Grid) -> bool:
    """`detect` writes NAME.labels.txt with three decimals, whereas Audacity writes six."""
    times = grid.get_values(0) + grid.get_values(1)
    return grid.path.name.endswith(".labels.txt") and all(map(_MILLISECOND_TIME.fullmatch, times))


def _parse(request: ReadRequest) -> AnnotationTable:
    table = parse_positional_events(request, "Audacity labels")
    if ".birdnet." in request.grid.path.name.lower():
        table.is_model_output = True
        table.rows = [row for row in table.rows if not row.event or row.event.label != NO_DETECTION_LABEL]
    return replace(table, is_model_output=table.is_model_output or _is_detect_output(request.grid))


FORMAT = TableFormat(_can_parse, _parse, _recognizes)
