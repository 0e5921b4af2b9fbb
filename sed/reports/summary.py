"""The plot of `summarize`."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import cycle
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from sed.reports.style import COLORS, open_figure

if TYPE_CHECKING:
    from sed.archive.summaries import Summary

_MAX_CLASSES = 12
_MAX_FILE_LABELS = 30
_MAX_SEPARATED_BARS = 150
_MAX_LABEL_LENGTH = 32
_AXIS_TITLES = {"hour": "Time", "day": "Day", "hour-of-day": "Hour of the day", "file": "Recording"}


def plot_summary(summary: Summary, suffix: str) -> bytes:
    """Return an image with the count and the duration of each class side by side, above the hours recorded.

    Args:
        suffix: `.png`, `.svg` or `.pdf`.
    """
    hours = {row.period: row.recorded_hours for row in summary.rows}
    totals = Counter[str]()
    for row in summary.rows:
        totals[row.label] += row.events
    labels = [label for label, _ in totals.most_common(_MAX_CLASSES)]
    starts, width = _locate_periods(list(hours), summary.by)
    limits = (0.0, 24.0) if summary.by == "hour-of-day" else (starts.min(), starts.max() + width)
    bar_width = width * (0.86 if limits[1] - limits[0] <= _MAX_SEPARATED_BARS * width else 1)
    bar_starts = starts + (width - bar_width) / 2
    with TemporaryDirectory() as directory:
        path = Path(directory, f"summary{suffix}")
        with open_figure(path, 11, 1.9 + 1.05 * len(labels) + 1.3 * (summary.by == "file")) as figure:
            panels = figure.subplots(len(labels) + 1, 2, sharex=True, squeeze=False)
            for (count_axes, duration_axes), label, color in zip(panels, labels, cycle(COLORS)):
                rows = [row for row in summary.rows if row.label == label]
                _draw_bars(count_axes, bar_starts, bar_width, [row.events_per_hour for row in rows], color)
                _draw_bars(duration_axes, bar_starts, bar_width, [row.seconds_per_hour for row in rows], color)
                title = f"{label[:_MAX_LABEL_LENGTH]}: {totals[label]:,} in all" if label else "No events"
                count_axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
                count_axes.set_ylabel("Events/h")
                duration_axes.set_ylabel("Seconds/h")
            for axes in panels.flat:
                _shade_gaps(axes, starts, width, limits)
            for axes in panels[-1]:
                _draw_bars(axes, bar_starts, bar_width, list(hours.values()), "0.45")
                axes.set(xlim=limits, ylabel="Hours")
                _label_periods(axes, list(hours), summary)
            panels[-1, 0].set_title(f"Recorded: {sum(hours.values()):,.2f} h in all", loc="left", fontsize=9)
            selection = f", for the {len(labels)} most frequent of {len(totals)} classes" * (len(labels) < len(totals))
            has_gaps = (len(starts) + 0.5) * width < limits[1] - limits[0]
            gaps = " Shaded periods have no audio." if has_gaps else ""
            figure.suptitle(f"Events and their duration per hour recorded{selection}.{gaps}", fontsize=10)
        return path.read_bytes()


def _locate_periods(periods: Sequence[str], by: str) -> tuple[np.ndarray, float]:
    """Return where each period starts on the x axis, and their common width. Dates are in local time."""
    if by == "file":
        return np.arange(len(periods), dtype=float), 1.0
    if by == "hour-of-day":
        return np.array(periods, dtype=float), 1.0
    times = [datetime.fromisoformat(period).replace(tzinfo=None) for period in periods]
    return dates.date2num(times), 1 / 24 if by == "hour" else 1.0


def _create_rectangles(starts: np.ndarray, ends: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return (rectangles, 4, 2) vertices. One collection draws a year of hours far faster than `Axes.bar`."""
    zeros = np.zeros_like(starts)
    return np.array([(starts, zeros), (starts, heights), (ends, heights), (ends, zeros)]).transpose(2, 0, 1)


def _draw_bars(axes: Axes, starts: np.ndarray, width: float, values: Sequence[float], color: str) -> None:
    vertices = _create_rectangles(starts, starts + width, np.array(values))[np.array(values) > 0]
    axes.add_collection(PolyCollection(list(vertices), color=color, linewidth=0.3))
    axes.set_ylim(0, 1.08 * max(values) or 1)
    axes.locator_params("y", nbins=3)
    axes.grid(True, axis="y")


def _shade_gaps(axes: Axes, starts: np.ndarray, width: float, limits: tuple[float, float]) -> None:
    gap_starts, gap_ends = np.append(limits[0], starts + width), np.append(starts, limits[1])
    vertices = _create_rectangles(gap_starts, gap_ends, np.ones_like(gap_starts))[gap_ends - gap_starts > width / 2]
    shading = PolyCollection(list(vertices), color="0.92", linewidth=0, zorder=0, transform=axes.get_xaxis_transform())
    axes.add_collection(shading, autolim=False)


def _label_periods(axes: Axes, periods: Sequence[str], summary: Summary) -> None:
    axes.set_xlabel(_AXIS_TITLES[summary.by] + (f" ({summary.time_zone})" if summary.time_zone else ""))
    if summary.by == "file":
        indices = range(0, len(periods), -(-len(periods) // _MAX_FILE_LABELS))
        names = [PurePath(periods[index]).as_posix()[-_MAX_LABEL_LENGTH:] for index in indices]
        axes.set_xticks([index + 0.5 for index in indices], names, rotation=90, fontsize=7)
    elif summary.by == "hour-of-day":
        axes.set_xticks(range(0, 25, 3))
    elif summary.by == "day":
        start, end = axes.get_xlim()
        days = np.arange(start, end, -(-(end - start) // 5))
        axes.set_xticks(days + 0.5, [f"{time:%Y-%m-%d}" for time in dates.num2date(days)])
    else:
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        formatter = dates.ConciseDateFormatter(locator)
        formatter.formats[2] = "%b %d"  # a day's number alone would read as an hour
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
