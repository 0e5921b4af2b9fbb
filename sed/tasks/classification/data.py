"""From DATA to a classifier's feature store, with the settings that depend on the data resolved."""

from collections.abc import Collection
from pathlib import Path
from statistics import median_low

from sed.datasets.manifest import Dataset
from sed.errors import SedError
from sed.export.encoders.loading import load_encoder
from sed.features.clip_store import (
    ClipDatasetMetadata,
    ClipFeatureStore,
    ClipStoreMetadata,
    describe_clip_dataset,
    write_clip_store,
)
from sed.features.clips import ClipFrontEnd
from sed.features.config import DEFAULT_FREQUENCY_RANGE, get_sample_rate
from sed.features.smile import check_installed
from sed.features.store import get_cached_store
from sed.tasks.data import check_folds, check_stored_settings, is_feature_store, open_dataset, resolve_frequency_range
from sed.training.settings import ClipRecipe, DatasetSettings, format_setting

_MAX_USUAL_RATE = 44_100


def find_training_data(data: Path, fingerprint: str, settings: DatasetSettings) -> ClipDatasetMetadata | None:
    """Return the metadata of DATA if it has the clips, labels and folds with this `training_data` fingerprint."""
    if is_feature_store(data):
        with ClipFeatureStore(data) as store:
            return store.info if store.info.fingerprint(store.info.folds) == fingerprint else None
    for split_version in (2, 1):  # models of format 1 have the folds of version 1
        try:
            dataset = open_dataset(data, "classification", settings.replace(split_version=split_version), quiet=True)
        except SedError:  # data that cannot be split is no model's training data
            return None
        if (metadata := describe_clip_dataset(dataset)).fingerprint(metadata.folds) == fingerprint:
            return metadata
    return None


def write_feature_store(data: Path, output: Path, recipe: ClipRecipe) -> None:
    """Write the features of all clips of DATA to `output`."""
    write_clip_store(output, *_describe_store(data, recipe))


def prepare_clip_store(
    data: Path, recipe: ClipRecipe, explicit: Collection[str]
) -> tuple[Path, ClipStoreMetadata, ClipRecipe]:
    """Return the store, its metadata, and `recipe` with its front end and folds.

    Raises:
        SedError: If the data is invalid, or is a store that contradicts one of the `explicit` settings.
    """
    if is_feature_store(data):
        with ClipFeatureStore(data) as store:
            path, metadata = data.absolute(), store.info
        check_folds(recipe.folds, metadata.folds, "fold")
    else:
        dataset, metadata, assets = _describe_store(data, recipe)
        check_folds(recipe.folds, metadata.folds, "fold")
        path = get_cached_store("clips", metadata, lambda path: write_clip_store(path, dataset, metadata, assets))
    front_end = metadata.front_end
    changes = {
        "features": "smile983" if (recipe.features, front_end.name) == ("smile983", "smile6k") else front_end.name,
        "rate": front_end.rate,
        "frequency_range": front_end.frequency_range,
        "encoder": front_end.encoder.name if front_end.encoder else None,
    }
    if is_feature_store(data):
        check_stored_settings(
            data, {key: format_setting(value) for key, value in changes.items()}, recipe.get_settings(), explicit
        )
    return path, metadata, recipe.replace(**changes, folds=recipe.folds or tuple(metadata.folds))


def _describe_store(data: Path, recipe: ClipRecipe) -> tuple[Dataset, ClipStoreMetadata, dict[str, bytes]]:
    if recipe.features.startswith("smile"):
        check_installed()
    dataset = open_dataset(data, "classification", recipe)
    encoder, graph = load_encoder(recipe.encoder) if recipe.encoder else (None, b"")
    usual_rate = min(_MAX_USUAL_RATE, median_low(recording.sample_rate for recording in dataset.recordings))
    usual_high = DEFAULT_FREQUENCY_RANGE[1] if encoder else usual_rate / 2
    requested = recipe.frequency_range or ((0, recipe.rate / 2) if recipe.rate else None)
    band = resolve_frequency_range(dataset, requested, usual_high, hint="leave out `--rate` and `--frequency-range`")
    rate = (
        get_sample_rate(band) if encoder or (band[1] != usual_high and not recipe.rate) else recipe.rate or usual_rate
    )
    values = {
        "name": "encoder" if encoder else recipe.features,
        "rate": rate,
        "frequency_range": None if band == (0, rate / 2) else band,
        "encoder": encoder,
    }
    front_end = ClipFrontEnd.parse(values, source="options").stored
    return dataset, ClipStoreMetadata(**dict(describe_clip_dataset(dataset)), front_end=front_end), {"encoder": graph}
