"""Parsing event tables without a header, whose label follows the onset and the offset."""

from sed.annotations.columns import TimeColumns, has_model_confidences
from sed.annotations.formats.base import ReadRequest
from sed.annotations.grid import WHITESPACE, Record
from sed.annotations.rows import EventParser, collect_rows
from sed.annotations.table import AnnotationTable, Row, TableKind
from sed.errors import SedError


def parse_positional_events(request: ReadRequest, format_name: str) -> AnnotationTable:
    """Parse a table whose first column has file names, unless it has the onsets.

    A column of probabilities after the label holds confidences. Other further columns are ignored.
    """
    grid = request.grid
    onset_index = grid.onset_index or 0
    label_index = onset_index + 2
    extra_cells = grid.get_values(label_index + 1)
    is_spaced = grid.delimiter == WHITESPACE
    # In a space-separated table the label may have several words, so each row must end in the confidence.
    has_confidences = (
        bool(extra_cells)
        and has_model_confidences(grid, label_index + 1)
        and not (is_spaced and any(len(record.cells) != label_index + 2 for record in grid.records))
    )
    parser = EventParser(
        TimeColumns(onset_index, onset_index + 1),
        file=0 if onset_index else None,
        label=label_index,
        confidence=label_index + 1 if has_confidences else None,
        default_label=request.default_label,
    )

    def parse_rows(record: Record) -> list[Row]:
        if is_spaced and not has_confidences:
            record = record._replace(cells=[*record.cells[:label_index], " ".join(record.cells[label_index:])])
        if not onset_index and not any(record.cells[:2]):
            raise SedError(f"{record.location}: the row has no onset and offset")
        return [parser.parse_row(record)]

    table = AnnotationTable(grid.path, format_name, TableKind.EVENTS, is_model_output=has_confidences)
    return collect_rows(table, grid, parse_rows)
