"""Instances of the thesis' scenes: a master clip on the first source, and random clips on the distractors."""

from collections.abc import Sequence

import numpy as np

from sed.synthesis.clips import Clip
from sed.synthesis.mixtures import MixtureSpec, Placement, Source
from sed.synthesis.scenes import Scene

_MASTER_PADDING, _DISTRACTOR_PADDING = 0.5, 0.25  # seconds
_MAX_ATTEMPTS = 20


def compose_mixture(
    scene_index: int,
    scene: Scene,
    master: Clip,
    pool: Sequence[Clip],
    rng: np.random.Generator,
    *,
    seconds: float,
    cut: bool,
) -> MixtureSpec:
    """Repeat `master` for `seconds`, and fill each distractor with clips from `pool`.

    Without `cut`, the mixture lasts until the master's last repetition has ended.
    """
    padding, sample_count = _to_samples(master, _MASTER_PADDING), _to_samples(master, seconds)
    period = master.sample_count + 2 * padding
    starts = range(padding, sample_count + padding, period)
    if not cut:
        sample_count = len(starts) * period
    entry = sample_entry_point(master, sample_count, rng)
    source = tuple(Placement(master, start - entry) for start in starts)
    sources = _add_distractors(source, scene, pool, sample_count, rng, augment=False)
    return MixtureSpec(scene_index, scene, master, sample_count, sources)


def compose_augmented_mixture(
    scene_index: int, scene: Scene, master: Clip, pool: Sequence[Clip], rng: np.random.Generator, *, seconds: float
) -> MixtureSpec:
    """Return a mixture with random speeds and pauses. 40% have at most one source, and 4% have none."""
    sample_count, draw, seed = _to_samples(master, seconds), rng.random(), int(rng.integers(1 << 62))
    if draw < 0.4:
        scene = Scene(scene.azimuths[:1], scene.snrs[:1])
    if draw < 0.04:
        return MixtureSpec(scene_index, scene, master, sample_count, ((),), seed)
    lead = _to_samples(master, rng.uniform(-0.5, 0) if rng.random() < 0.35 else rng.uniform(0, min(3, seconds / 2)))
    # Not always the master, or every mixture would start with a class.
    first = master if rng.random() < 0.6 else pool[int(rng.integers(len(pool)))]
    start = max(lead, -first.sample_count // 4) - sample_entry_point(first, sample_count, rng)
    placements = [Placement(first, start, _sample_speed(first, rng))]
    while (start := placements[-1].end + _to_samples(master, 0.1 + rng.exponential(0.8))) < sample_count:
        clip = master if rng.random() < 0.3 else pool[int(rng.integers(len(pool)))]
        placements.append(Placement(clip, start, _sample_speed(clip, rng)))
    sources = _add_distractors(tuple(placements), scene, pool, sample_count, rng, augment=True)
    return MixtureSpec(scene_index, scene, master, sample_count, sources, seed)


def sample_entry_point(clip: Clip, sample_count: int, rng: np.random.Generator) -> int:
    """Return the first sample to use of a clip that is longer than the mixture, so that all its events occur."""
    excess = clip.sample_count - sample_count
    if excess <= 0:
        return 0
    if not clip.events or (not clip.is_isolated and rng.random() < 0.4):  # a recording's background is needed too
        return int(rng.integers(excess))
    event = clip.events[rng.integers(len(clip.events))]
    center = _to_samples(clip, rng.uniform(event.onset, event.offset))
    return int(np.clip(center - sample_count // 2, 0, excess + _to_samples(clip, _MASTER_PADDING)))


def _to_samples(clip: Clip, seconds: float) -> int:
    return round(seconds * clip.sample_rate)


def _sample_speed(clip: Clip, rng: np.random.Generator) -> float:
    """Return a speed near 1 for a class, whose identity depends on pitch, and from a wider range for a negative."""
    log_range = 0.22 if clip.events else 0.8
    return round(float(np.exp(rng.triangular(-log_range, 0, log_range))), 2)


def _add_distractors(
    master_source: Source,
    scene: Scene,
    pool: Sequence[Clip],
    sample_count: int,
    rng: np.random.Generator,
    *,
    augment: bool,
) -> tuple[Source, ...]:
    """Return all sources. No two events of one class overlap."""
    sources, padding = [master_source], _to_samples(pool[0], _DISTRACTOR_PADDING)
    occupied = [event for placement in master_source for event in placement.get_events(sample_count)]
    for _ in scene.azimuths[1:]:
        placements: list[Placement] = []
        start = -_to_samples(pool[0], rng.uniform(0, 1)) if augment else padding
        while start < sample_count:
            for _ in range(_MAX_ATTEMPTS):
                clip = pool[int(rng.integers(len(pool)))]
                entry = 0 if placements or start > padding else sample_entry_point(clip, sample_count, rng)
                placement = Placement(clip, start - entry, _sample_speed(clip, rng) if augment else 1.0)
                events = placement.get_events(sample_count)
                if not any(event.overlaps(other) for event in events for other in occupied):
                    placements.append(placement)
                    occupied += events
                    start = placement.end
                    break
            start += 2 * padding  # if every attempt overlapped, the source pauses
        sources.append(tuple(placements))
    return tuple(sources)
