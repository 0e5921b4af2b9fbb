"""The thesis' plots: accuracy by SNR and source count, instant against block, and class by class."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from sed.metrics.balanced import SceneRates
from sed.reports.style import COLORS, open_figure

BAC_TITLES = {"bac1": "BAC1", "bac2": "BAC2", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_MAX_LEVELS = 9
_MARKERS = "oDs^"


def _plot_snr_lines(axes: Axes, rates: SceneRates, metric: str, *, marker: str, line_style: str, name: str) -> None:
    """Draw one line per source count. A single source has no SNR, so its line is horizontal."""
    snr = rates.snr if len(np.unique(rates.snr[rates.sources > 1])) <= _MAX_LEVELS else np.round(rates.snr / 10) * 10
    for sources, color in zip(np.unique(rates.sources), cycle(COLORS)):
        is_selected, label = rates.sources == sources, f"{name}{sources} source{'s' * int(sources > 1)}"
        if sources == 1:
            axes.axhline(
                rates.compute_accuracy(is_selected).compute_means()[metric],
                color=color,
                linestyle=line_style,
                label=label,
            )
        else:
            levels = np.unique(snr[is_selected])
            values = [rates.compute_accuracy(is_selected & (snr == level)).compute_means()[metric] for level in levels]
            axes.plot(levels, values, marker, color=color, linestyle=line_style, markersize=4, label=label)
    axes.set(title=BAC_TITLES[metric], xlabel="SNR (dB)")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.grid(True)


def plot_by_snr(path: Path, models: Mapping[str, SceneRates]) -> None:
    """Plot the four frame metrics against SNR, for one model or several."""
    with open_figure(path, 11, 3.4 + 0.2 * len(models)) as figure:
        panels = figure.subplots(1, len(BAC_TITLES), sharey=True)
        for axes, metric in zip(panels, BAC_TITLES, strict=True):
            for (name, rates), marker, line_style in zip(
                models.items(), cycle(_MARKERS), cycle(["-", "--", ":", "-."])
            ):
                _plot_snr_lines(
                    axes,
                    rates,
                    metric,
                    marker=marker,
                    line_style=line_style,
                    name=f"{name}, " if len(models) > 1 else "",
                )
        panels[0].set_ylim(top=min(1.01, panels[0].get_ylim()[1]))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)


def plot_by_class(path: Path, classes: list[str], models: Mapping[str, SceneRates]) -> None:
    """Plot the four frame metrics of each class."""
    with open_figure(path, 11, 1.4 + 0.26 * len(classes)) as figure:
        panels, rows = figure.subplots(1, len(BAC_TITLES), sharey=True), np.arange(len(classes))
        for axes, metric in zip(panels, BAC_TITLES, strict=True):
            for (name, rates), color, marker in zip(models.items(), cycle(COLORS), cycle(_MARKERS)):
                axes.plot(
                    rates.compute_accuracy().compute_class_metrics()[metric],
                    rows,
                    marker,
                    color=color,
                    markersize=5,
                    label=name,
                )
            axes.set(title=BAC_TITLES[metric], xlim=(min(0.5, axes.get_xlim()[0]), 1.02))
            axes.grid(True)
        panels[0].set_yticks(rows, [label[:40] for label in classes])
        panels[0].set_ylim(len(classes) - 0.5, -0.5)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
