"""A report as one page that embeds its plots, and its tables as CSV."""

import base64
import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from sed.annotations.writing import escape_formula, open_text_output


def write_page(directory: Path, template: str, **values: Any) -> None:
    """Render `template` with `values`, HTML-escaped, to `report.html` in `directory`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sed.reports"), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        metric=lambda value: "undefined" if math.isnan(value) else f"{value:.3f}",
        percent=lambda value: "" if math.isnan(value) else f"{100 * value:.1f}",
        setting=lambda value: f"{value:.3g}" if isinstance(value, float) else value,
        embedded=lambda path: "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode(),
    )
    with open_text_output(directory / "report.html") as file:
        file.write(environment.get_template(template).render(**values))


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Write floats with four decimals, NaN as an empty cell, and text so that it cannot be a formula."""

    def format_cell(value: Any) -> Any:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.4f}"
        return escape_formula(value) if isinstance(value, str) else value

    with open_text_output(path) as file:
        csv.writer(file).writerows(map(format_cell, row) for row in rows)
