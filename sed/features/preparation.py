"""Rendering planned mixtures into a feature store, on all cores."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sed.datasets.groups import get_training_digests
from sed.datasets.manifest import Dataset
from sed.errors import SedError
from sed.features import extract
from sed.features.config import FrontEnd
from sed.features.mixture_store import (
    EVENT_DTYPE,
    INSTANCE_DTYPE,
    LABEL_TYPES,
    MixtureFeatureStore,
    MixtureStoreMetadata,
    get_frame_slice,
)
from sed.features.store import get_cached_store
from sed.files import remove_partial_files, write_atomically
from sed.parallel import get_cpu_count, map_in_workers
from sed.progress import track_progress
from sed.synthesis.hrirs import HrirSet
from sed.synthesis.labels import OFF, compute_mixture_labels, is_positive
from sed.synthesis.mixtures import MixtureSpec
from sed.synthesis.planning import MixturePlan
from sed.synthesis.rendering import render_mixture
from sed.synthesis.scenes import UNMIXED
from sed.synthesis.settings import SceneSettings

Arrays = dict[str, np.ndarray]
_MAX_UNCOMPRESSED_CLASSES = 32  # beyond this, labels would outgrow the features, though nearly all are OFF
_LABEL_CHUNK_FRAMES = 512
_MIXTURES_PER_PROCESS = 50  # from which processes are faster than threads


def _analyze_mixture(
    hrirs: HrirSet, classes: list[str], front_end: FrontEnd, encoder_graph: bytes, mixture: MixtureSpec
) -> tuple[Arrays, Arrays]:
    """Return a mixture's features and labels, and its terms of its fold's statistics."""
    features = extract(render_mixture(mixture, hrirs), front_end.sample_rate, front_end, encoder_graph=encoder_graph)
    labels = compute_mixture_labels(mixture, classes, len(features), front_end.frame_rate)
    arrays: Arrays = {"features": features.astype(np.float16)}
    statistics = {"moments": np.stack([part.sum(axis=0, dtype=float) for part in (features, np.square(features))])}
    for name, codes in labels.items():
        arrays[name], statistics[name] = codes, np.stack([(codes == OFF).sum(axis=0), is_positive(codes).sum(axis=0)])
    return arrays, statistics


def _create_instance_table(mixtures: Sequence[MixtureSpec], front_end: FrontEnd) -> np.ndarray:
    table = np.zeros(len(mixtures), INSTANCE_DTYPE)
    table["frames"] = [front_end.count_frames(mixture.sample_count) for mixture in mixtures]
    table["start"] = np.cumsum(table["frames"], dtype=np.int64) - table["frames"]
    table["fold"] = [mixture.master.fold for mixture in mixtures]
    table["scene"] = [mixture.scene_index for mixture in mixtures]
    table["sources"] = [len(mixture.sources) for mixture in mixtures]
    table["snr"] = [np.mean(mixture.scene.snrs[1:] or np.nan) for mixture in mixtures]
    table["recording"] = [mixture.master.group_index for mixture in mixtures]
    return table


def _create_event_table(mixtures: Sequence[MixtureSpec], instances: np.ndarray, classes: list[str]) -> np.ndarray:
    """Return the exact events of unmixed recordings, which frame labels round and join."""
    rows = [
        (start, classes.index(event.label), event.onset, event.offset)
        for mixture, start in zip(mixtures, instances["start"].tolist(), strict=True)
        if mixture.scene_index == UNMIXED
        for event in sorted(mixture.get_events())
    ]
    return np.array(rows, EVENT_DTYPE)


def describe_mixture_plan(
    dataset: Dataset, plan: MixturePlan, settings: SceneSettings, front_end: FrontEnd, background: bytes
) -> MixtureStoreMetadata:
    """Return the metadata of the store that `plan` would fill."""
    digests: dict[int, set[str]] = {
        f: set() for f in (dataset.train_folds if plan.split == "train" else dataset.test_folds)
    }
    for recording in dataset.recordings:
        digests.get(recording.fold, set()).update(get_training_digests(recording))
    return MixtureStoreMetadata(
        classes=dataset.classes,
        front_end=front_end,
        bank=dataset.root.resolve().name,
        synthetic=dataset.is_synthetic,
        folds=plan.compute_fingerprints(),
        clips={fold: sorted(values) for fold, values in digests.items()},
        settings={name: value.name if isinstance(value, Path) else value for name, value in settings},
        background_digest=hashlib.sha256(background).hexdigest()[:16] if background else "",
        few_negatives=plan.has_synthetic_negatives,
    )


def write_mixture_store(
    path: Path, splits: Sequence[tuple[MixturePlan, MixtureStoreMetadata]], assets: Mapping[str, bytes]
) -> None:
    """Write one or both splits atomically.

    Raises:
        SedError: If the disk is too full, or an audio file has changed since the data set was loaded.
    """
    hrirs, classes, front_end = splits[0][0].hrirs, splits[0][1].classes, splits[0][1].front_end
    mixtures = [[m for m in plan.mixtures if front_end.count_frames(m.sample_count)] for plan, _ in splits]
    tables = [_create_instance_table(split_mixtures, front_end) for split_mixtures in mixtures]
    frame_bytes = 2 * (front_end.size + min(len(classes), _MAX_UNCOMPRESSED_CLASSES))
    needed_bytes = frame_bytes * sum(table["frames"].sum(dtype=np.int64) for table in tables)
    analyze = partial(_analyze_mixture, hrirs, classes, front_end, assets.get("encoder", b""))
    remove_partial_files(path)
    with write_atomically(path) as partial_path:
        if needed_bytes > (free_bytes := shutil.disk_usage(partial_path.parent).free):
            raise SedError(f"{path}: the set needs {needed_bytes / 1e9:.1f} GB, but {free_bytes / 1e9:.1f} GB are free")
        with (
            map_in_workers(
                analyze, list(chain(*mixtures)), workers=get_cpu_count(), min_items_per_process=_MIXTURES_PER_PROCESS
            ) as results,
            h5py.File(partial_path, "w") as file,
        ):
            MixtureFeatureStore.write_header(file, assets)
            for (plan, metadata), table in zip(splits, tables, strict=True):
                split_results = track_progress(
                    islice(results, len(table)), f"Preparing the {plan.split} set", len(table)
                )
                _write_split(file.create_group(plan.split), metadata, table, split_results)
            for (plan, _), split_mixtures, table in zip(splits, mixtures, tables, strict=True):
                file[plan.split]["events"] = _create_event_table(split_mixtures, table, classes)


def _write_split(
    group: h5py.Group, metadata: MixtureStoreMetadata, table: np.ndarray, results: Iterable[tuple[Arrays, Arrays]]
) -> None:
    frame_count, class_count = table["frames"].sum(dtype=np.int64), len(metadata.classes)
    group["info"], group["instances"] = metadata.model_dump_json(), table
    layout = {}
    if class_count > _MAX_UNCOMPRESSED_CLASSES:
        layout = {"chunks": (min(frame_count, _LABEL_CHUNK_FRAMES), class_count), "compression": "lzf"}
    datasets = {name: group.create_dataset(name, (frame_count, class_count), np.int8, **layout) for name in LABEL_TYPES}
    datasets["features"] = group.create_dataset("features", (frame_count, metadata.front_end.size), np.float16)
    totals: dict[str, Any] = defaultdict(int)
    for instance, (arrays, statistics) in zip(table, results, strict=True):
        for name, values in arrays.items():
            datasets[name][get_frame_slice(instance)] = values
        for name, values in statistics.items():
            totals[f"statistics/{instance['fold']}/{name}"] += values
    group.update(totals)


def get_cached_mixture_store(plan: MixturePlan, metadata: MixtureStoreMetadata, assets: Mapping[str, bytes]) -> Path:
    """Return the cached store of one split, which is written first if needed."""
    return get_cached_store(plan.split, metadata, lambda path: write_mixture_store(path, [(plan, metadata)], assets))
