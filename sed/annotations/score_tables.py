"""Reading the frame scores that `detect --scores` and sed_scores_eval write."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sed.annotations.rows import normalize_label
from sed.annotations.text import detect_delimiter, read_lines, split_cells
from sed.errors import SedError


def read_score_table(path: Path, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read a table with a `time` column of frame ends, or `onset` and `offset` columns, and one column a class.

    Returns:
        The frame boundaries (frames + 1,) in seconds, and the scores (frames, classes). A class that has no column
        gets -inf.

    Raises:
        SedError: If the time columns are missing or decrease, or a cell is not a number.
    """
    lines = read_lines(path)
    location, header_line = next(lines, (str(path), ""))
    delimiter = detect_delimiter(header_line) or "\t"
    header = [normalize_label(cell) for cell in split_cells(header_line, delimiter, location)]
    rows = [line if delimiter == "," else line.replace(",", ".") for _, line in lines]
    names = [name.lower() for name in header]
    # A class may itself be named `time`, `onset` or `offset`, so only the first such columns hold times.
    time_names = ["time"] if "time" in names and names[:2] != ["onset", "offset"] else ["onset", "offset"]
    try:
        time_indices = [names.index(name) for name in time_names]
        cells = np.loadtxt(rows, delimiter=delimiter, ndmin=2, quotechar='"') if rows else np.zeros((0, len(header)))
        columns = list(zip(header, cells.T, strict=True))
    except ValueError:
        raise SedError(f"{path}: not a table of numbers with a `time` column and one for each class") from None
    start = cells[0, time_indices[0]] if rows and len(time_indices) == 2 else 0.0
    edges = np.append(start, cells[:, time_indices[-1]])
    scores = dict(column for index, column in enumerate(columns) if index not in time_indices)
    missing = np.full(len(rows), -np.inf)
    values = np.column_stack([scores.get(label, missing) for label in classes])
    if np.isnan(values).any() or not np.isfinite(edges).all() or (np.diff(edges, prepend=0) < 0).any():
        raise SedError(f"{path}: the times must not decrease, and the scores must be numbers")
    return edges, values
