"""UrbanSound8K's clip table. Its `start` and `end` locate a clip in its source recording, and are not events."""

from sed.annotations.formats import tags
from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.table import AnnotationTable


def _recognizes(request: ReadRequest) -> bool:
    return not {"slicefilename", "fsid"}.isdisjoint(request.grid.column_names)


def _parse(request: ReadRequest) -> AnnotationTable:
    return tags.parse_tag_columns(request, "UrbanSound8K clip table")


FORMAT = TableFormat(tags.has_tag_columns, _parse, _recognizes)
