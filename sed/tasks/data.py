"""The steps of data preparation that both tasks share."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sed.annotations.reading import TABLE_SUFFIXES
from sed.datasets.loading import DatasetOptions, load_dataset
from sed.datasets.manifest import Dataset, TaskName
from sed.errors import SedError, format_name_list
from sed.features.analysis_range import choose_frequency_range, find_classes_above, measure_class_bands
from sed.features.config import FrequencyRange
from sed.progress import log_message
from sed.training.settings import DatasetSettings


def is_feature_store(data: Path) -> bool:
    """Return whether DATA names a prepared set, as opposed to a directory or a table."""
    return data.is_file() and data.suffix.lower() not in TABLE_SUFFIXES


def open_dataset(
    data: Path, task: TaskName, settings: DatasetSettings, *, require_splits: bool = True, quiet: bool = False
) -> Dataset:
    """Load DATA, and print its notes unless `quiet`. Raises `SedError` if it has problems."""
    options = DatasetOptions(
        settings.layout, settings.label_column, settings.file_column, require_splits, settings.split_version
    )
    dataset = load_dataset(data, task=task, options=options)
    for note in () if quiet else dataset.notes:
        log_message(note)
    return dataset


def resolve_frequency_range(
    dataset: Dataset, requested: FrequencyRange | None, usual_high: float, *, hint: str
) -> FrequencyRange:
    """Return the `requested` range, or else one that covers the labelled sounds, and tell the user about it.

    Args:
        dataset: Its training recordings are measured.
        requested: The range that an option, the features or a base model fix, if any.
        usual_high: The top of the range in Hz if the sounds need no wider one.
        hint: How to lift a requested range, for messages.

    Raises:
        SedError: If a class has 90% of its power above the requested range.
    """
    high = requested[1] if requested else usual_high
    bands = measure_class_bands(dataset, above_rate=round(2 * high))
    if not requested:
        chosen = choose_frequency_range(bands, len(dataset.classes), usual_high)
        outside = format_name_list(find_classes_above(bands, high))
        reason = f", because most of the power of {outside} is above {0.9 * high:g} Hz" if outside else ""
        log_message(f"Analyzing {chosen[0]:g} to {chosen[1]:g} Hz{reason}. `--frequency-range` overrides this.")
        return chosen
    if inaudible := [f"{label} (from {band.low:.0f} Hz)" for label, band in bands.items() if band.low > high]:
        raise SedError(f"{format_name_list(inaudible)}: above the analyzed range, which ends at {high:g} Hz; {hint}")
    if outside := format_name_list(find_classes_above(bands, high)):
        log_message(f"warning: most of the power of {outside} is above the range, which ends at {high:g} Hz; {hint}.")
    return requested


def check_stored_settings(
    path: Path, stored: Mapping[str, Any], settings: Mapping[str, Any], explicit: Collection[str]
) -> None:
    """Raise `SedError` if one of the `explicit` settings differs from the value that is `stored` in a set."""
    for name, value in settings.items():
        if name in explicit and stored.get(name, value) != value:
            raise SedError(
                f"{path}: was prepared with {name} {stored[name]}, not {value}; give the directory of sounds"
            )


def check_folds(requested: Collection[int], available: Collection[int], description: str) -> None:
    """Raise `SedError` if a requested fold is not available. `description` is `training fold` or `fold`."""
    if missing := [fold for fold in requested if fold not in available]:
        raise SedError(f"fold {missing[0]} is no {description}; `--folds` takes {', '.join(map(str, available))}")
