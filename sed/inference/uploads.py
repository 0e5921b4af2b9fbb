"""The rows of a request to the model server, and the audio in them."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sed.errors import SedError

MAX_ROWS = 1000
_BASE64 = re.compile(rb"[A-Za-z0-9+/\r\n]+={0,2}\s*")
Cell = str | bytes | bytearray


def process_rows(
    rows: Sequence[Mapping[str, Any]], process_row: Callable[[Mapping[str, Cell]], dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return the result of `process_row` for each row. A `SedError` is prefixed with the row's number."""
    if not 1 <= len(rows) <= MAX_ROWS:
        raise SedError(f"a request holds 1 to {MAX_ROWS} rows, not {len(rows)}")
    results = []
    for number, row in enumerate(rows, 1):
        try:
            # A column that a row omits arrives as None or NaN.
            results.append(process_row({name: value for name, value in row.items() if isinstance(value, Cell)}))
        except SedError as error:
            raise SedError(f"row {number}: {error}") from None
    return results


def decode_base64(text: Cell) -> bytes:
    """Decode base64 that may contain whitespace. Raises `SedError` for any other character."""
    try:
        return base64.b64decode(text[:0].join(text.split()), validate=True)  # type: ignore[arg-type]
    except ValueError:
        raise SedError("the audio is not base64") from None


def get_file_bytes(audio: Cell) -> bytes:
    """Return the bytes of an uploaded file. MLflow has decoded its base64, except in an `inputs` request."""
    return decode_base64(audio) if isinstance(audio, str) or _BASE64.fullmatch(audio) else bytes(audio)
