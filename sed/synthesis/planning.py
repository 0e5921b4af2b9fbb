"""Choosing the mixtures of a training or test set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sed.datasets.manifest import Dataset
from sed.files import compute_digest
from sed.synthesis.clips import Clip, create_clips
from sed.synthesis.hrirs import HrirSet, load_hrirs
from sed.synthesis.mixtures import MixtureSpec, split_unmixed
from sed.synthesis.overlay_planning import plan_overlays
from sed.synthesis.scene_planning import plan_test_scenes, plan_training_scenes
from sed.synthesis.scenes import read_scenes, sample_test_scenes, sample_training_scenes
from sed.synthesis.settings import SceneSettings

SplitName = Literal["train", "test"]
_AZIMUTH_TOLERANCE = 10  # degrees
_SUFFICIENT_NEGATIVE_COUNT = 250


@dataclass(frozen=True)
class MixturePlan:
    """The mixtures of one split, and `notes` for the user."""

    split: SplitName
    hrirs: HrirSet
    mixtures: list[MixtureSpec]
    notes: list[str]
    has_synthetic_negatives: bool = False

    def compute_fingerprints(self) -> dict[int, str]:
        """Return a digest of each fold's audio and labels."""
        digests = defaultdict(list)
        for mixture in self.mixtures:
            digests[mixture.master.fold].append(compute_digest(mixture.describe_content()))
        hrir_summary = np.round(np.abs(self.hrirs.responses).sum(axis=2, dtype=float), 2).tolist()
        return {fold: compute_digest(hrir_summary, digests[fold]) for fold in sorted(digests)}


def plan_mixtures(dataset: Dataset, settings: SceneSettings, split: SplitName, sample_rate: int) -> MixturePlan:
    """Choose the mixtures of a split. A training mixture uses clips of one fold, so that any fold can validate.

    Args:
        dataset: A data set that was loaded for detection.
        settings: The mixing settings.
        split: `train` for the training and validation folds, or `test` for the others.
        sample_rate: The rate in Hz at which the mixtures will be rendered.

    Raises:
        SedError: If a scene table or the SOFA file is invalid, or the settings ask for too many mixtures.
    """
    is_training = split == "train"
    table = settings.scenes if is_training else settings.test_scenes
    sample_scenes = sample_training_scenes if is_training else sample_test_scenes
    scenes = read_scenes(table) if table else sample_scenes(settings.data_seed)
    hrirs, rng = load_hrirs(settings.hrir, sample_rate), np.random.default_rng([settings.data_seed, is_training])
    recordings = [r for r in dataset.recordings if (r.fold in dataset.train_folds) == is_training]
    clips = create_clips(recordings, dataset.classes, sample_rate)
    isolated = [clip for clip in clips if clip.is_isolated]
    add_negatives = is_training and settings.augment and _needs_synthetic_negatives(clips, settings)
    if not is_training:
        # Isolated sounds are tested in scenes, with the negatives as distractors, or else all as they are.
        has_masters = settings.mixing != "overlay" and any(clip.label for clip in isolated)
        unmixed = (clip for clip in clips if not clip.is_isolated or not has_masters)
        mixtures = [mixture for clip in unmixed for mixture in split_unmixed(clip, clip.sample_count)]
        mixtures += plan_test_scenes(isolated, scenes, settings, rng) if has_masters else []
    elif settings.mixing == "overlay" or (settings.mixing == "auto" and len(isolated) < len(clips)):
        mixtures = plan_overlays(clips, settings, rng, add_negatives=add_negatives)
    else:
        mixtures = plan_training_scenes(clips, scenes, settings, rng, add_negatives=add_negatives)
    azimuths = {azimuth for mixture in mixtures if mixture.scene_index >= 0 for azimuth in mixture.scene.azimuths}
    error = max((hrirs.compute_angle_errors(azimuth).min() for azimuth in azimuths), default=0)
    note = f"{settings.hrir} lacks some of the scenes' directions: the nearest are up to {error:.0f} degrees off."
    return MixturePlan(split, hrirs, mixtures, [note] if error > _AZIMUTH_TOLERANCE else [], add_negatives)


def _needs_synthetic_negatives(clips: Sequence[Clip], settings: SceneSettings) -> bool:
    """Return whether isolated sounds have too few negatives. A few real negatives must not displace synthetic ones."""
    if settings.synthetic_negatives is not None:
        return settings.synthetic_negatives
    negative_count = sum(not clip.has_classes for clip in clips)
    return any(clip.label for clip in clips) and negative_count < _SUFFICIENT_NEGATIVE_COUNT
