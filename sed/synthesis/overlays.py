"""Mixtures without directions: recordings mixed with each other, and isolated sounds over backgrounds."""

from collections.abc import Sequence

import numpy as np

from sed.synthesis.clips import Clip
from sed.synthesis.mixtures import MixtureSpec, Placement, Source, create_plain_scene
from sed.synthesis.scene_mixtures import sample_entry_point
from sed.synthesis.scenes import OVERLAID, REMIXED

_REMIX_LOG_SPEED, _REMIX_SNR_DB, _REMIX_PROBABILITY = 0.05, 10, 0.7
_OVERLAY_LOG_SPEED, _OVERLAY_SNR_RANGE_DB = 0.12, (0, 22)
_LEAD_RANGE, _TAIL = (0.2, 1.2), 0.4  # seconds of background before and after an isolated sound


def _sample_speed(log_range: float, rng: np.random.Generator) -> float:
    return round(float(np.exp(rng.uniform(-log_range, log_range))), 3)


def _place_excerpt(clip: Clip, max_length: int, speed: float, rng: np.random.Generator) -> Placement:
    """Place a clip at the start, or an excerpt around one of its events if it is longer than `max_length`."""
    entry = min(sample_entry_point(clip, max_length, rng), max(0, clip.sample_count - max_length))
    return Placement(clip, -round(entry / speed), speed)


def compose_remix(master: Clip, pool: Sequence[Clip], rng: np.random.Generator, *, seconds: float) -> MixtureSpec:
    """Return at most `seconds` of a recording at another speed, usually mixed with a clip of other classes."""
    max_length = round(seconds * master.sample_rate)
    first = _place_excerpt(master, max_length, _sample_speed(_REMIX_LOG_SPEED, rng), rng)
    sample_count, other = min(max_length, first.end), pool[int(rng.integers(len(pool)))]
    second = _place_excerpt(other, sample_count, 1.0, rng)
    classes = [{e.label for e in p.get_events(sample_count)} | p.clip.tags for p in (first, second)]
    if rng.random() > _REMIX_PROBABILITY or classes[0] & classes[1]:
        return MixtureSpec(REMIXED, create_plain_scene(), master, sample_count, ((first,),))
    scene = create_plain_scene([round(rng.uniform(-_REMIX_SNR_DB, _REMIX_SNR_DB), 1)])
    return MixtureSpec(REMIXED, scene, master, sample_count, ((first,), (second,)))


def compose_overlay(
    master: Clip, backgrounds: Sequence[Clip], rng: np.random.Generator, *, seconds: float, augment: bool
) -> MixtureSpec:
    """Return at most `seconds` of an isolated sound over one of `backgrounds`, or over silence if there is none."""
    rate, speed = master.sample_rate, _sample_speed(_OVERLAY_LOG_SPEED, rng) if augment else 1.0
    placement = _place_excerpt(master, round(seconds * rate), speed, rng)
    if placement.start == 0:
        placement = Placement(master, round(rng.uniform(*_LEAD_RANGE) * rate), speed)
    sample_count = min(placement.end + round(_TAIL * rate), max(0, placement.start) + round(seconds * rate))
    seed = int(rng.integers(1 << 62)) if augment and rng.random() < 0.5 else None
    if not backgrounds:
        return MixtureSpec(OVERLAID, create_plain_scene(), master, sample_count, ((placement,),), seed)
    background = _loop_clip(backgrounds[int(rng.integers(len(backgrounds)))], sample_count, rng)
    scene = create_plain_scene([round(rng.uniform(*_OVERLAY_SNR_RANGE_DB), 1)])
    return MixtureSpec(OVERLAID, scene, master, sample_count, ((placement,), background), seed)


def compose_noise_floor(master: Clip, rng: np.random.Generator, *, seconds: float) -> MixtureSpec:
    """Return hiss, hum or silence alone, in the fold of `master`."""
    sample_count, seed = round(seconds * master.sample_rate), int(rng.integers(1 << 62))
    return MixtureSpec(OVERLAID, create_plain_scene(), master, sample_count, ((),), seed)


def _loop_clip(clip: Clip, sample_count: int, rng: np.random.Generator) -> Source:
    """Repeat a clip from a random sample on, until it fills the mixture."""
    starts = range(-int(rng.integers(clip.sample_count)), sample_count, clip.sample_count)
    return tuple(Placement(clip, start) for start in starts)
