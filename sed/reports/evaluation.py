"""The report of `evaluate`. Each task's evaluation has a writer, which is selected by its type."""

from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path

from sed.metrics.summary import METRIC_TITLES
from sed.reports.classification import write_classification_report
from sed.reports.figures import BAC_TITLES, plot_by_class, plot_by_snr
from sed.reports.operating import plot_operating_curves
from sed.reports.page import write_csv, write_page
from sed.tasks.base import Evaluation
from sed.tasks.classification.evaluation import ClassificationEvaluation
from sed.tasks.detection.evaluation import ClassCounts, DetectionEvaluation


@singledispatch
def write_report(evaluation: Evaluation, directory: Path, versions: Mapping[str, str]) -> None:
    """Write `report.html`, its plots and its tables. `versions` holds registered models' versions by URI."""
    raise TypeError(f"no report is registered for {type(evaluation).__name__}")


write_report.register(ClassificationEvaluation, write_classification_report)


@write_report.register
def write_detection_report(evaluation: DetectionEvaluation, directory: Path, versions: Mapping[str, str]) -> None:
    """Write the detectors' report: events at the stored rules first, then the metrics at the balanced point."""
    results = evaluation.results
    rates, first = {name: result.rates for name, result in results.items()}, next(iter(results.values()))
    images: dict[str, Path] = {}
    if has_several_sources := (first.rates.sources > 1).any():
        for name in results:
            images[f"By SNR and number of sources: {name}"] = path = directory / f"by_snr_{name}.png"
            plot_by_snr(path, {name: rates[name]})
        if len(results) > 1:
            images[" against ".join(results).capitalize()] = path = directory / "comparison.png"
            plot_by_snr(path, rates)
    for name, result in results.items():
        images[f"Misses against false alarms: {name}"] = path = directory / f"operating_{name}.png"
        plot_operating_curves(path, result.curves, result.class_counts)
    images["By class"] = path = directory / "by_class.png"
    plot_by_class(path, first.data.classes, rates)

    table = {name: model_rates.compute_accuracy().compute_class_metrics() for name, model_rates in rates.items()}
    rows = [
        [name, label, *(table[name][key][index] for key in BAC_TITLES), *result.class_counts.get(label, ("", "", ""))]
        for name, result in results.items()
        for index, label in enumerate(first.data.classes)
    ]
    write_csv(directory / "classes.csv", [["model", "class", *BAC_TITLES, *ClassCounts._fields], *rows])
    write_page(
        directory,
        "evaluation.html",
        results=results,
        versions=versions,
        data=first.data,
        table=table,
        titles=BAC_TITLES,
        metric_titles=METRIC_TITLES,
        images=images,
        mixed=has_several_sources,
        notes=evaluation.notes,
    )
