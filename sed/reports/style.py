"""The style of all plots."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from sed.files import write_atomically

_SETTINGS = {
    "text.parse_math": False,  # a `$` in a class or file name is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "axes.axisbelow": True,
    "legend.frameon": False,
}
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


@contextmanager
def open_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches, and save it to `path` in the format of its suffix."""
    with matplotlib.rc_context(_SETTINGS):  # type: ignore[arg-type]
        figure = Figure((width, height), layout="constrained")
        yield figure
        with write_atomically(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=120)
