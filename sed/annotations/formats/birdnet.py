"""BirdNET's result tables: its Raven, CSV, R and Kaleidoscope variants."""

from dataclasses import replace

from sed.annotations.formats.base import ReadRequest, TableFormat
from sed.annotations.formats.raven import SelectionParser
from sed.annotations.rows import collect_rows
from sed.annotations.table import AnnotationTable, TableKind

NO_DETECTION_LABEL = "nocall"


def _recognizes(request: ReadRequest) -> bool:
    names = set(request.grid.column_names)
    return {"commonname", "confidence"} <= names and not names.isdisjoint({"speciescode", "scientificname"})


def _parse(request: ReadRequest) -> AnnotationTable:
    table = request.create_table("BirdNET results", TableKind.EVENTS)
    collect_rows(table, request.grid, SelectionParser(request).parse_rows)
    table.rows = [
        replace(row, event=None) if row.event and row.event.label == NO_DETECTION_LABEL else row for row in table.rows
    ]
    table.is_model_output = True
    return table


FORMAT = TableFormat(ReadRequest.has_time_columns, _parse, _recognizes)
