"""Tables of files and their classes, without times: DESED's weak labels, ESC-50, and TUT and TAU scenes."""

import re
from pathlib import PurePosixPath

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.grid import WHITESPACE, Grid, Record, is_majority
from sed.annotations.names import has_audio_suffix
from sed.annotations.rows import collect_rows, parse_file_name, parse_label
from sed.annotations.table import AnnotationTable, Row, TableKind
from sed.annotations.text import is_number
from sed.errors import SedError

_TAG_SEPARATOR = re.compile(r"[,;|]")
_TUT_2016_SEGMENT = re.compile(r"([ab]\d{3})_\d+_\d+")  # source recording, first second, last second


def create_tag_row(record: Record, file_index: int | None, tag_cell: str, *, fold: str = "", source: str = "") -> Row:
    """Return the row of a file with the tags that `tag_cell` lists. Raises `SedError` if it names no file."""
    file = parse_file_name(record, file_index)
    labels = (parse_label(part.strip(), record.location) for part in _TAG_SEPARATOR.split(tag_cell))
    if not source and (segment := _TUT_2016_SEGMENT.fullmatch(PurePosixPath(file).stem)):
        source = segment[1]
    tags = tuple(dict.fromkeys(filter(None, labels)))
    return Row(record.location, file, tags=tags, tag_cell=tag_cell.strip(), fold=fold, source=source)


def has_tag_columns(request: ReadRequest) -> bool:
    """Return whether the header has a file column and a label column."""
    return request.file_index is not None and request.label_index is not None


def starts_with_audio_names(grid: Grid) -> bool:
    """Return whether a file has no header, and audio file names in its first column."""
    return not grid.header and is_majority(has_audio_suffix(record.get_cell(0)) for record in grid.records)


def parse_tag_columns(request: ReadRequest, format_name: str) -> AnnotationTable:
    """Parse a table for which `has_tag_columns` is true."""

    def parse_rows(record: Record) -> list[Row]:
        indices = (request.label_index, request.fold_index, request.source_index)
        tag_cell, fold, source = map(record.get_cell, indices)
        return [create_tag_row(record, request.file_index, tag_cell, fold=fold, source=source)]

    return collect_rows(request.create_table(format_name, TableKind.TAGS), request.grid, parse_rows)


def _parse_headerless(request: ReadRequest) -> AnnotationTable:
    """The columns are DCASE's: file name, label and, if separated by tabs, source recording."""
    grid = request.grid

    def parse_rows(record: Record) -> list[Row]:
        if not has_audio_suffix(record.get_cell(0)):
            raise SedError(f"{record.location}: expected an audio file name, found {record.get_cell(0)!r}")
        if grid.delimiter == WHITESPACE:
            return [create_tag_row(record, 0, " ".join(record.cells[1:]))]
        if grid.delimiter != "\t" and any(record.cells[2:]):
            raise SedError(f"{record.location}: the third cell may be a tag or a source recording; add a header")
        return [create_tag_row(record, 0, record.get_cell(1), source=record.get_cell(2))]

    return collect_rows(request.create_table("tag table", TableKind.TAGS), grid, parse_rows)


def _can_parse(request: ReadRequest) -> bool:
    if request.grid.header:
        return has_tag_columns(request)
    labels = request.grid.get_values(1)
    are_measurements = all(map(is_number, labels)) and not all(map(str.isdigit, labels))
    return starts_with_audio_names(request.grid) and bool(labels) and not are_measurements


def _parse(request: ReadRequest) -> AnnotationTable:
    return parse_tag_columns(request, "tag table") if request.grid.header else _parse_headerless(request)


FORMAT = TableFormat(_can_parse, _parse)
