"""Lists of audio files without labels, such as DESED's unlabelled table and DCASE's test lists."""

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.formats.tags import create_tag_row, starts_with_audio_names
from sed.annotations.grid import Record, is_majority
from sed.annotations.names import has_audio_suffix
from sed.annotations.rows import collect_rows
from sed.annotations.table import AnnotationTable, Row, TableKind


def _can_parse(request: ReadRequest) -> bool:
    return request.file_index is not None or starts_with_audio_names(request.grid)


def _recognizes(request: ReadRequest) -> bool:
    grid = request.grid
    if not grid.header:
        return not grid.get_values(1)
    used_indices = (request.file_index, request.fold_index, request.source_index)
    if any(name for index, name in enumerate(grid.column_names) if index not in used_indices):
        return False
    # A heading such as `Audio` in a README is not a header.
    return "filename" in grid.column_names or is_majority(map(has_audio_suffix, grid.get_values(request.file_index)))


def _parse(request: ReadRequest) -> AnnotationTable:
    def parse_rows(record: Record) -> list[Row]:
        fold, source = record.get_cell(request.fold_index), record.get_cell(request.source_index)
        return [create_tag_row(record, request.file_index or 0, "", fold=fold, source=source)]

    return collect_rows(request.create_table("file list", TableKind.FILES), request.grid, parse_rows)


FORMAT = TableFormat(_can_parse, _parse, _recognizes)
