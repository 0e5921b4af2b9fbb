"""Each class's misses against its false alarms, over all thresholds."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from sed.reports.style import COLORS, open_figure
from sed.tasks.detection.evaluation import ClassCounts
from sed.tasks.detection.operating_curve import OperatingCurves

_COLUMN_COUNT, _MAX_PANELS = 5, 60


def plot_operating_curves(path: Path, curves: OperatingCurves, counts: Mapping[str, ClassCounts]) -> None:
    """Draw a panel for each class in `counts`, up to 60, with a marker at its stored rule.

    A class without true events shows its false alarms against the threshold instead.
    """
    labels = list(counts)[:_MAX_PANELS]
    column_count = min(_COLUMN_COUNT, len(labels))
    row_count = math.ceil(len(labels) / column_count)
    with open_figure(path, 1 + 2 * max(2, column_count), 0.7 + 1.9 * row_count) as figure:
        panels = figure.subplots(row_count, column_count, sharex=True, squeeze=False).ravel()
        for index, (axes, label) in enumerate(zip(panels, labels, strict=False)):
            _draw_class(axes, curves, index, counts[label])
            axes.set_title(label[:28], fontsize=9)
        for axes in panels[len(labels) :]:
            axes.set_visible(False)
        figure.supxlabel("False alarms an hour. The dot is the stored rule.", fontsize=9)


def _draw_class(axes: Axes, curves: OperatingCurves, index: int, counts: ClassCounts) -> None:
    # Low thresholds merge false events, so their count can fall again. Only the rising branch is drawn.
    start = int(np.argmax(curves.false_alarms[index]))
    rates = curves.false_alarms[index, start:] / max(curves.known_hours[index], 1e-9)
    if event_count := curves.event_counts[index]:
        axes.plot(rates, 100 - 100 * curves.hits[index, start:] / event_count, color=COLORS[0])
        missed = 100 * counts.misses / max(1, counts.hits + counts.misses)
        axes.plot(counts.false_alarms_per_hour, missed, "o", color=COLORS[1], clip_on=False)
        axes.set(ylim=(0, 100), ylabel="Missed (%)")
    else:
        axes.plot(rates, 1 - curves.thresholds[start:], color=COLORS[0])
        axes.axvline(counts.false_alarms_per_hour, color=COLORS[1])
        axes.set(yscale="log", ylabel="1 - threshold")
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(labelbottom=True, labelsize=7)
    axes.grid(True)
