"""Lines, cells and numbers of delimited text files."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sed.errors import SedError

MAX_BYTES = 256 << 20
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_BLANK = re.compile(r'[\s,;"\x1a]*')
# Not a spreadsheet's error, such as #DIV/0!, nor a file whose name starts with #.
_COMMENT = re.compile(r"\s*(```|#(?![A-Z/0]+[!?]|N/A|[^\t,;]*\.(?i:wav|flac|ogg|mp3|m4a)\b))")


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file. Raises `SedError` if it is unreadable, not UTF-8 or larger than `MAX_BYTES`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SedError(f"{path}: larger than the {MAX_BYTES >> 20} MB that a text file may be")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SedError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SedError(f"{path}: {error.strerror}") from None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location, `PATH, line N`, and the text of each line that is neither blank nor a comment."""
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if not _BLANK.fullmatch(line) and not _COMMENT.match(line):
            yield f"{path}, line {line_number}", line


def detect_delimiter(line: str) -> str:
    """Return the delimiter of a line, or an empty string. The comma is tried last, as it may be a decimal mark."""
    unquoted = re.sub(r'"[^"]*"', "x", line).strip()
    return next((delimiter for delimiter in "\t;|," if delimiter in unquoted), "")


def split_cells(line: str, delimiter: str, location: str) -> list[str]:
    """Return the stripped cells of a CSV line. Raises `SedError`, prefixed with `location`, if a quote is unclosed."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    if line.count('"') % 2 and re.search(rf'(^|{re.escape(delimiter)})"[^"]*$', line):
        raise SedError(f"{location}: a quote is not closed; a cell must not hold a line break")
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise SedError(f"{location}: {error}") from None


def read_records(path: Path, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the location and the cells, by lower-case column name, of each row below the header.

    Raises:
        SedError: If no line names all `required` columns, or a row has more cells than the header.
    """
    header: list[str] = []
    for location, line in read_lines(path):
        if not header:
            delimiter = detect_delimiter(line) or ","
        cells = split_cells(line, delimiter, location)
        names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
        if all(name in names for name in required):
            if any(names.count(name) > 1 for name in required):
                raise SedError(f"{location}: a column is named twice")
            header = names
        elif header:
            if any(cells[len(header) :]):
                raise SedError(f"{location}: more cells than the header has columns")
            yield location, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
    if not header:
        raise SedError(f"{path}: found no header with the columns {', '.join(required)}")


def is_number(text: str) -> bool:
    """Return whether `text` is a number with a decimal point, a decimal comma or neither."""
    return len(text) < 100 and _NUMBER.fullmatch(text) is not None


def parse_number(text: str, location: str) -> float:
    """Parse a finite number with a decimal point or comma. Raises `SedError`, prefixed with `location`."""
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise SedError(f"{location}: {text!r} is not a number")
    return value
