"""Event tables with a header, as DCASE publishes them and `detect` writes them."""

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.headers import KNOWN_COLUMNS
from sed.annotations.names import get_recording_name, has_audio_suffix
from sed.annotations.rows import collect_rows
from sed.annotations.table import NO_FILE_COLUMN, AnnotationTable, TableKind
from sed.annotations.text import is_number
from sed.audio.discovery import AUDIO_SUFFIXES
from sed.errors import SedError


def _is_sidecar(request: ReadRequest) -> bool:
    path = request.grid.path
    name = get_recording_name(path.name)
    suffixes = (variant for suffix in AUDIO_SUFFIXES for variant in (suffix, suffix.upper()))
    return has_audio_suffix(name) or any((path.parent / f"{name}{suffix}").is_file() for suffix in suffixes)


def _check_single_recording(request: ReadRequest) -> None:
    """Raise `SedError` if an unknown column may name recordings, whose events would otherwise be pooled."""
    grid, candidates = request.grid, []
    for index, name in enumerate(grid.column_names):
        values = grid.get_values(index)
        is_measurement = all(map(is_number, values)) and not all(map(str.isdigit, values))
        is_row_number = not name and all(map(str.isdigit, values))
        is_known = name in KNOWN_COLUMNS or index == request.label_index
        if values and not (is_known or is_measurement or is_row_number):
            candidates.append(repr(grid.header[index]))
    if candidates and request.options.file_column != NO_FILE_COLUMN and not _is_sidecar(request):
        raise SedError(
            f"{grid.path}: no file column among {grid.format_columns()}. If {' or '.join(candidates)} names the "
            f"recordings, pass it as --file-column; for a table of one recording, pass --file-column {NO_FILE_COLUMN}"
        )


def _parse(request: ReadRequest) -> AnnotationTable:
    parser = request.create_event_parser()
    if parser.file is None and not request.default_label:
        _check_single_recording(request)
    table = request.create_table("event table", TableKind.EVENTS)
    return collect_rows(table, request.grid, lambda record: [parser.parse_row(record)])


FORMAT = TableFormat(ReadRequest.has_time_columns, _parse)
