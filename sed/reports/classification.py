"""The classifiers' report: features by model, classes by model, confusions, and plots of the networks' weights."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sed.reports.inspection import plot_network_internals
from sed.reports.page import write_csv, write_page
from sed.reports.style import open_figure
from sed.tasks.classification.evaluation import ClassificationEvaluation, ClassifierResult

_MAX_PLOTTED_CLASSES = 60


def _plot_confusions(path: Path, result: ClassifierResult) -> None:
    """Plot the confusion matrix of the classes with the most errors."""
    total, classes = result.confusions.sum(axis=0), result.model.info.classes
    error_counts = total.sum(axis=0) + total.sum(axis=1) - 2 * total.diagonal()
    indices = np.sort(np.argsort(-error_counts, kind="stable")[:_MAX_PLOTTED_CLASSES])
    counts, size = total[np.ix_(indices, indices)], 3.2 + 0.16 * len(indices)
    fractions = counts / np.maximum(1, total.sum(axis=1))[indices, None]
    with open_figure(path, size, size) as figure:
        axes, labels = figure.subplots(), [classes[index][:30] for index in indices]
        axes.imshow(np.sqrt(fractions), "Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(fractions >= 0.05):
            color = "white" if fractions[row, column] > 0.4 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=6.5, color=color)
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=8)
        axes.set_yticks(range(len(labels)), labels, fontsize=8)
        axes.set(xlabel="Predicted class", ylabel="True class")


def write_classification_report(
    evaluation: ClassificationEvaluation, directory: Path, versions: Mapping[str, str]
) -> None:
    """Write the classifiers' report. See `write_report`."""
    results = evaluation.results
    recalls = [result.compute_class_recalls() for result in results.values()]
    rows = [[label, *(column.get(label, np.nan) for column in recalls)] for label in sorted(set().union(*recalls))]
    write_csv(directory / "classes.csv", [["class", *results], *rows])
    summary = [[name, r.network, r.features, r.accuracy, *r.interval] for name, r in results.items()]
    write_csv(directory / "models.csv", [["name", "model", "features", "accuracy", "low", "high"], *summary])

    # Selected as promotion would select it, so that held-out clips decide nothing.
    best = max(results, key=lambda name: results[name].model.info.provenance["inner_accuracy"])
    _plot_confusions(directory / "confusion.png", results[best])
    images = {f"Confusions of {best}": directory / "confusion.png"}
    for name, result in results.items():
        classes, path = result.model.info.classes, directory / f"inside_{name}.png"
        counts = zip(classes, result.confusions.sum(axis=0).tolist(), strict=True)
        write_csv(directory / f"confusion_{name}.csv", [["true class", *classes], *([c, *row] for c, row in counts)])
        if len(result.model.members) == 1 and (
            title := plot_network_internals(path, result.model, evaluation.example_clip)
        ):
            images[f"{name}: {title}"] = path
    write_page(
        directory,
        "classification.html",
        bank=evaluation.tags["bank"],
        cross_validation=evaluation.is_cross_validation,
        notes=evaluation.notes,
        results=results,
        versions=versions,
        models=list(dict.fromkeys(result.network for result in results.values())),
        features=list(dict.fromkeys(result.features for result in results.values())),
        rows=rows,
        images=images,
    )
