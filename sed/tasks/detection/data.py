"""From DATA to a detector's feature store, with the settings that depend on the data resolved."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sed.datasets.manifest import Dataset
from sed.errors import SedError
from sed.export.encoders.loading import load_encoder
from sed.features.analysis_range import choose_time_scale
from sed.features.background import read_background
from sed.features.config import ADJUSTABLE_FEATURES, DEFAULT_FREQUENCY_RANGE, FrequencyRange, FrontEnd
from sed.features.mixture_store import MixtureFeatureStore, MixtureStoreMetadata
from sed.features.preparation import describe_mixture_plan, get_cached_mixture_store, write_mixture_store
from sed.networks.registry import load_network_config
from sed.progress import log_message
from sed.synthesis.planning import MixturePlan, SplitName, plan_mixtures
from sed.synthesis.scenes import REMIXED
from sed.synthesis.settings import SceneSettings
from sed.tasks.data import check_folds, check_stored_settings, is_feature_store, open_dataset, resolve_frequency_range
from sed.training.settings import DataSettings, Recipe, format_setting

VALIDATION_ORDER = (3, 4, 2)
# The loss for remixed recordings, whose events are rare and often separated by short gaps.
_RECORDING_LOSS = {"positive_weight": 4, "boundary_weight": 6}


@dataclass(frozen=True)
class FeatureSource:
    """A data set with everything that determines its features. `assets` are the encoder and the background model."""

    dataset: Dataset
    settings: SceneSettings
    front_end: FrontEnd
    assets: dict[str, bytes]

    def plan_split(self, split: SplitName) -> tuple[MixturePlan, MixtureStoreMetadata]:
        """Choose the mixtures of a split, and print the plan's notes."""
        plan = plan_mixtures(self.dataset, self.settings, split, self.front_end.sample_rate)
        for note in plan.notes:
            log_message(note)
        background = self.assets.get("background", b"")
        return plan, describe_mixture_plan(self.dataset, plan, self.settings, self.front_end, background)

    def get_cached_store(self, split: SplitName) -> Path:
        """Return the cached store of a split, which is written first if needed."""
        return get_cached_mixture_store(*self.plan_split(split), self.assets)


def choose_analysis_range(dataset: Dataset, settings: DataSettings) -> tuple[FrequencyRange, float]:
    """Return the frequency range and the time scale. Raises `SedError` if a fixed range misses a class."""
    is_fixed = settings.features not in ADJUSTABLE_FEATURES or settings.split_version == 1
    frequency_range = resolve_frequency_range(
        dataset,
        settings.frequency_range or (DEFAULT_FREQUENCY_RANGE if is_fixed else None),
        DEFAULT_FREQUENCY_RANGE[1],
        hint="use the recipe `transfer` or `default`, without `--from` and `--frequency-range`",
    )
    time_scale = settings.time_scale or (1 if is_fixed else choose_time_scale(dataset, frequency_range))
    return frequency_range, time_scale


def open_feature_source(data: Path, settings: Recipe) -> FeatureSource:
    """Load DATA, choose the front end's parameters from it, and load the encoder.

    Raises:
        SedError: If the data or a setting is invalid, or the front end cannot cover the labelled sounds.
    """
    dataset = select_usable_labels(open_dataset(data, "detection", settings, quiet=True), settings.network)
    for note in dataset.notes:
        log_message(note)
    if settings.whole:
        dataset = replace(dataset, train_folds=[*dataset.train_folds, *dataset.test_folds], test_folds=[])
    scene_settings = SceneSettings.from_config(settings)
    name = "encoder" if settings.encoder and settings.features == "logmel" else settings.features
    frequency_range, time_scale = choose_analysis_range(dataset, settings)
    if settings.split_version == 1:
        scene_settings = scene_settings.replace(mixing="scenes", synthetic_negatives=dataset.has_few_negatives)
    encoder, assets = None, {}
    if settings.encoder:
        encoder, assets["encoder"] = load_encoder(settings.encoder)
        assets["background"] = read_background(settings.background, encoder)
        if settings.background == "auto" and not assets["background"]:
            log_message(f"No background model is bundled for {encoder.name}; add many negatives to avoid false alarms.")
    values = {"name": name, "frequency_range": frequency_range, "time_scale": time_scale, "encoder": encoder}
    return FeatureSource(dataset, scene_settings, FrontEnd.parse(values, source="options"), assets)


def write_feature_store(data: Path, output: Path, settings: Recipe) -> None:
    """Write the training and the test split of DATA to `output`."""
    if settings.whole:
        raise SedError("a set has a test split, so `--whole` does not apply to `prepare`")
    source = open_feature_source(data, settings)
    write_mixture_store(output, [source.plan_split("train"), source.plan_split("test")], source.assets)


def prepare_training_store(
    data: Path, recipe: Recipe, explicit: Collection[str]
) -> tuple[Path, MixtureStoreMetadata, Recipe]:
    """Return the store, its metadata, and `recipe` with every setting that depends on the data.

    Raises:
        SedError: If the data is invalid, or is a store that contradicts one of the `explicit` settings.
    """
    if is_feature_store(data):
        if recipe.whole:
            raise SedError(f"{data}: a set keeps its test split; for `--whole`, give the directory of sounds")
        path = data.absolute()
    else:
        source = open_feature_source(data, recipe)
        check_folds(recipe.folds, source.dataset.train_folds, "training fold")
        path = source.get_cached_store("train")
    with MixtureFeatureStore(path, "train") as store:
        metadata, frame_count = store.info, len(store.features)
        has_onsets = bool(store.count_class_frames("instant", list(metadata.folds))[1].any())
        is_remixed = bool((store.instances["scene"] == REMIXED).any())
    changes = metadata.front_end.get_settings()
    if is_feature_store(data):
        changes |= metadata.settings
        check_stored_settings(
            data, {key: format_setting(value) for key, value in changes.items()}, recipe.get_settings(), explicit
        )
        check_folds(recipe.folds, metadata.folds, "training fold")
    network_defaults = recipe.network_config.get_data_defaults(metadata.front_end, has_recordings=is_remixed)
    if not has_onsets:  # tags train only the closed-form parts
        network_defaults["epochs"] = 1
    defaults = {
        key: value
        for key, value in (network_defaults | (_RECORDING_LOSS if is_remixed else {})).items()
        if key not in explicit
    }
    space = {key: values for key, values in recipe.space.items() if key not in defaults}
    recipe = recipe.replace(
        **changes, **defaults, space=space, folds=recipe.folds or _order_folds(list(metadata.folds))
    )
    return path, metadata, recipe.replace(epochs=recipe.epochs_for(frame_count / 360_000))


def select_usable_labels(dataset: Dataset, network: str) -> Dataset:
    """Return `dataset` without its tags, and with a note, unless `network` can learn from them.

    Raises:
        SedError: If no class is left.
    """
    has_tags = any(recording.tags is not None for recording in dataset.recordings)
    if not has_tags or getattr(load_network_config(network), "uses_windows", False):
        return dataset
    if not (classes := sorted({event.label for recording in dataset.recordings for event in recording.events})):
        raise SedError(
            f"{dataset.root}: has only tags, and this recipe needs onsets and offsets; `--recipe transfer` learns from "
            "tags, and a classifier's recipe such as `probe` from one label a clip"
        )
    recordings = [replace(recording, tags=None) for recording in dataset.recordings]
    note = "The tags are unused, because this recipe needs onsets and offsets."
    return replace(dataset, recordings=recordings, classes=classes, notes=[*dataset.notes, note])


def _order_folds(available: Sequence[int]) -> list[int]:
    """Return the default validation folds."""
    preferred = [fold for fold in VALIDATION_ORDER if fold in available]
    return [*preferred, *(fold for fold in available if fold not in preferred)][: len(VALIDATION_ORDER)]
