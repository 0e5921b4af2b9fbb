"""Assigning master clips to the thesis' scenes."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sed.synthesis.clips import Clip, group_by_fold
from sed.synthesis.mixtures import MixtureSpec, check_mixture_count, sample_unmixed
from sed.synthesis.negatives import synthesize_negatives
from sed.synthesis.scene_mixtures import compose_augmented_mixture, compose_mixture
from sed.synthesis.scenes import Scene
from sed.synthesis.settings import SceneSettings

_SYNTHETIC_NEGATIVES_PER_FOLD = 90
# With more classes, each is tested in a rotating subset of the scenes, so that the test grows with the data.
_MAX_CLASSES_PER_SCENE, _MIN_SCENES_PER_CLASS = 16, 21


def plan_training_scenes(
    clips: Sequence[Clip],
    scenes: Sequence[Scene],
    settings: SceneSettings,
    rng: np.random.Generator,
    *,
    add_negatives: bool,
) -> list[MixtureSpec]:
    """Return the training mixtures. Recordings are also included as they are, for training and validation."""
    masters = []
    for clip in clips:
        if clip.is_master:  # a long clip counts once for each mixture that it could fill
            masters += [clip] * max(1, clip.sample_count // round(settings.seconds * clip.sample_rate) * settings.cut)
    pairs, pools = _pair_training_masters(masters, len(scenes), settings, rng), group_by_fold(clips)
    for pool in pools.values() if add_negatives else ():
        negatives = synthesize_negatives(pool, _SYNTHETIC_NEGATIVES_PER_FOLD)
        # Real clips and synthetic negatives are drawn about equally often.
        pool *= math.ceil(len(negatives) / len(pool))
        pool += negatives * (len(pool) // len(negatives))
    mixtures = sample_unmixed([clip for clip in clips if not clip.is_isolated], settings.hours, rng)
    for index, master in pairs:
        arguments = index, scenes[index], master, pools[master.fold], rng
        if settings.augment:
            mixtures.append(compose_augmented_mixture(*arguments, seconds=settings.seconds))
        else:
            mixtures.append(compose_mixture(*arguments, seconds=settings.seconds, cut=settings.cut))
    return mixtures


def plan_test_scenes(
    clips: Sequence[Clip], scenes: Sequence[Scene], settings: SceneSettings, rng: np.random.Generator
) -> list[MixtureSpec]:
    """Return the test mixtures of isolated sounds. Each scene takes the next masters of each class in a cycle."""
    masters, by_class = [clip for clip in clips if clip.is_master], defaultdict(list)
    for index in rng.permutation(len(masters)):
        by_class[masters[index].label].append(masters[index])
    fraction = max(_MAX_CLASSES_PER_SCENE / len(by_class), _MIN_SCENES_PER_CLASS / len(scenes))
    cycles = [(cycle, min(settings.test_masters or len(cycle), len(cycle))) for cycle in by_class.values()]
    check_mixture_count(round(min(1, fraction) * len(scenes) * sum(count for _, count in cycles)))
    mixtures = []
    for index, scene in enumerate(scenes):
        for class_index, (cycle, count) in enumerate(cycles):
            if (index + class_index) * fraction % 1 >= fraction:
                continue
            # One extra step for each lap, or a class of five clips would meet each of the five SNRs with one clip.
            first = index * count + index * count // len(cycle)
            for position in range(first, first + count):
                master = cycle[position % len(cycle)]
                mixtures.append(
                    compose_mixture(index, scene, master, clips, rng, seconds=settings.seconds, cut=settings.cut)
                )
    return mixtures


def _pair_training_masters(
    masters: Sequence[Clip], scene_count: int, settings: SceneSettings, rng: np.random.Generator
) -> list[tuple[int, Clip]]:
    """Use masters evenly, each in different scenes. Every class of every fold occurs before any occurs twice."""
    groups = defaultdict(list)
    for index in rng.permutation(len(masters)):
        groups[masters[index].fold, masters[index].label or bool(masters[index].events)].append(masters[index])
    ranked = sorted((pair for group in groups.values() for pair in enumerate(group)), key=lambda pair: pair[0])
    mixtures_per_hour = 3600 / settings.seconds
    count = max(
        len(masters) * (settings.scenes_per_master or scene_count), round(settings.min_hours * mixtures_per_hour)
    )
    if settings.hours:
        count = min(count, max(len(groups), round(settings.hours * mixtures_per_hour)))
    check_mixture_count(count)
    pairs = []
    for position, (_, master) in enumerate(ranked[:count]):
        use_count = len(range(position, count, len(ranked)))
        chosen = rng.choice(scene_count, min(use_count, scene_count), replace=False)
        pairs += [(int(index), master) for index in np.resize(chosen, use_count)]
    return pairs
