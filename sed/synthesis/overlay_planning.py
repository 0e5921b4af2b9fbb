"""Choosing the training mixtures of recordings and of isolated sounds over backgrounds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sed.synthesis.clips import Clip, group_by_fold
from sed.synthesis.mixtures import MixtureSpec, check_mixture_count, sample_unmixed
from sed.synthesis.negatives import synthesize_negatives
from sed.synthesis.overlays import compose_noise_floor, compose_overlay, compose_remix
from sed.synthesis.settings import SceneSettings

_SYNTHETIC_NEGATIVES_PER_FOLD = 12
_NOISE_FLOORS_PER_FOLD, _NOISE_FLOOR_SECONDS = 6, 1.5


def plan_overlays(
    clips: Sequence[Clip], settings: SceneSettings, rng: np.random.Generator, *, add_negatives: bool
) -> list[MixtureSpec]:
    """Return recordings and negatives as they are, and `scenes_per_master` variants of each clip with a class.

    The number of variants is raised to reach `min_hours`, and lowered to stay within `hours`.
    """
    mixtures = sample_unmixed([clip for clip in clips if not clip.label], settings.hours / 2, rng)
    pools = group_by_fold(clips)
    backgrounds = {fold: [clip for clip in pool if not clip.has_classes] for fold, pool in pools.items()}
    for fold, pool in pools.items() if settings.augment else ():
        mixtures += [
            compose_noise_floor(pool[0], rng, seconds=_NOISE_FLOOR_SECONDS) for _ in range(_NOISE_FLOORS_PER_FOLD)
        ]
        if add_negatives:
            textures = synthesize_negatives(pool, _SYNTHETIC_NEGATIVES_PER_FOLD, textures_only=True)
            # The user's own backgrounds are drawn at least as often as the synthetic ones.
            backgrounds[fold] *= math.ceil(len(textures) / max(1, len(backgrounds[fold])))
            backgrounds[fold] += textures
            for texture in textures:
                mixtures.append(
                    replace(compose_overlay(texture, [], rng, seconds=settings.seconds, augment=False), master=pool[0])
                )
    for master, variant in _list_variants(clips, settings, rng):
        if not master.is_isolated:
            mixtures.append(compose_remix(master, pools[master.fold], rng, seconds=settings.seconds))
        else:
            augment = settings.augment and variant > 0
            pool = backgrounds[master.fold] if variant else []
            mixtures.append(compose_overlay(master, pool, rng, seconds=settings.seconds, augment=augment))
    return mixtures


def _list_variants(clips: Sequence[Clip], settings: SceneSettings, rng: np.random.Generator) -> list[tuple[Clip, int]]:
    """Return each master with the index of its variant. Variant 0 of an isolated sound is the sound alone."""
    masters = []
    for clip in clips:
        if clip.has_classes and (clip.is_isolated or settings.augment):
            excerpt_count = min(
                round(clip.duration / settings.seconds), math.inf if clip.is_isolated else len(clip.events)
            )
            masters += [clip] * max(1, int(excerpt_count))
    if not masters:
        return []
    hours_per_variant = sum(min(clip.duration, settings.seconds) for clip in masters) / 3600
    count = len(masters) * max(settings.scenes_per_master or 1, math.ceil(settings.min_hours / hours_per_variant))
    if settings.hours:
        # Isolated sounds occur only in their variants, so each keeps one.
        limit = round(len(masters) * settings.hours / 2 / hours_per_variant)
        count = min(count, max(limit, sum(clip.is_isolated for clip in masters)))
    check_mixture_count(count)
    order = sorted((masters[index] for index in rng.permutation(len(masters))), key=lambda clip: not clip.is_isolated)
    return [(order[index % len(order)], index // len(order)) for index in range(count)]
