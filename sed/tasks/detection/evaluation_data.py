"""Selecting and checking the feature stores on which detectors are tested."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sed.datasets.groups import is_seen
from sed.datasets.manifest import Dataset
from sed.errors import SedError
from sed.features.mixture_store import MixtureFeatureStore
from sed.inference.model_file import DetectorModel
from sed.progress import log_message
from sed.synthesis.settings import SceneSettings
from sed.tasks.data import check_stored_settings, is_feature_store, open_dataset
from sed.tasks.detection.data import FeatureSource
from sed.training.settings import Recipe


def prepare_test_stores(
    data: Path, models: Mapping[str, DetectorModel], recipe: Recipe, explicit: Collection[str]
) -> tuple[dict[str, Path], int]:
    """Return each model's test store by URI, and how many test clips were excluded because a model trained on them.

    Raises:
        SedError: If a model shares no class with `data`, or `data` is a store that does not fit a model.
    """
    if is_feature_store(data):
        for uri, model in models.items():
            _check_store(data, uri, model, recipe, explicit)
        return dict.fromkeys(models, data), 0
    training_clips = {clip for model in models.values() for clip in model.info.training_clips}
    dataset = _open_test_dataset(data, recipe, training_clips, list(models.values()))
    test_recordings = [recording for recording in dataset.recordings if recording.fold in dataset.test_folds]
    unseen = [recording for recording in test_recordings if not is_seen(recording, training_clips)]
    if not any(r.events or (r.labelled_spans and not any(t.events for t in test_recordings)) for r in unseen):
        raise SedError(
            f"{data}: no test is possible, because every test recording either lacks onsets or was trained on"
        )
    classes = dataset.classes or sorted({label for model in models.values() for label in model.info.classes})
    for uri, model in models.items():
        _check_classes(uri, model, classes)
    settings = SceneSettings.from_config(recipe)
    if settings.mixing == "auto" and all(_get_recipe(model).get("mixing") == "overlay" for model in models.values()):
        settings = settings.replace(mixing="overlay")
    dataset, paths = replace(dataset, recordings=unseen, classes=classes), {}
    for uri, model in models.items():
        source = FeatureSource(dataset, settings, model.info.front_end, {"encoder": model.encoder_graph})
        paths[uri] = source.get_cached_store("test")
    return paths, len(test_recordings) - len(unseen)


def _get_recipe(model: DetectorModel) -> dict:
    return model.info.provenance.get("recipe", {})


def _open_test_dataset(
    data: Path, recipe: Recipe, training_clips: set[str], models: Sequence[DetectorModel]
) -> Dataset:
    """Load DATA with its folds, or as one test fold if it is external: without fold lists, and new to every model."""
    if recipe.whole is not False:
        dataset = open_dataset(data, "detection", recipe, require_splits=False, quiet=True)
        has_folds = any(data.glob("*.flist")) or any(is_seen(item, training_clips) for item in dataset.recordings)
        if recipe.whole or not has_folds or not dataset.classes:
            for note in [*dataset.notes, f"Testing on all of {data}; `--whole false` tests on its test folds."]:
                log_message(note)
            return dataset
    if all(model.info.version == 1 for model in models):  # their test folds are those of version 1
        recipe = recipe.replace(split_version=1)
    return open_dataset(data, "detection", recipe)


def _check_store(path: Path, uri: str, model: DetectorModel, recipe: Recipe, explicit: Collection[str]) -> None:
    with MixtureFeatureStore(path, "test") as store:
        metadata = store.info
    check_stored_settings(path, metadata.settings, recipe.get_settings(), explicit)
    _check_classes(uri, model, metadata.classes)
    if metadata.front_end != model.info.front_end:
        raise SedError(
            f"{path}: holds {metadata.front_end.describe()}, but {uri} takes {model.info.front_end.describe()}"
        )
    leaked = set(model.info.training_clips) & {clip for clips in metadata.clips.values() for clip in clips}
    if leaked:
        raise SedError(f"{path}: {uri} was trained on some of its test clips; give the audio directory to exclude them")


def _check_classes(uri: str, model: DetectorModel, classes: Sequence[str]) -> None:
    if not set(classes) & set(model.info.classes):
        raise SedError(f"{uri} has none of the data's classes, only {', '.join(model.info.classes)}")
