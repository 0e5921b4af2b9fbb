"""A mixture specification: which clip sounds when, on which source. Audio is rendered from it on demand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest

import numpy as np

from sed.annotations.events import Event, clip_events
from sed.datasets.manifest import LabelledSpan
from sed.errors import SedError
from sed.synthesis.clips import Clip, group_by_fold
from sed.synthesis.scenes import UNMIXED, Scene

MAX_MIXTURE_COUNT = 2_000_000
_UNMIXED_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Placement:
    """A clip that starts at the mixture's sample `start`, which may be negative, and plays at `speed`."""

    clip: Clip
    start: int
    speed: float = 1.0

    @property
    def end(self) -> int:
        """The mixture's sample after the clip's last."""
        return self.start + round(self.clip.sample_count / self.speed)

    def get_events(self, sample_count: int) -> list[Event]:
        """Return its events within a mixture of `sample_count` samples."""
        rate = self.clip.sample_rate
        first, last = -self.start / rate * self.speed, (sample_count - self.start) / rate * self.speed
        audible = (event for event in self.clip.events if event.offset > first and event.onset < last)
        scaled = (Event(event.onset / self.speed, event.offset / self.speed, event.label) for event in audible)
        return clip_events((event.shift_times(self.start / rate) for event in scaled), sample_count / rate)

    def to_mixture_time(self, span: LabelledSpan) -> LabelledSpan:
        """Return a span of the clip in the mixture's time."""
        origin = self.start / self.clip.sample_rate
        return LabelledSpan(origin + span.onset / self.speed, origin + span.offset / self.speed, span.classes)


Source = tuple[Placement, ...]


@dataclass(frozen=True, slots=True)
class MixtureSpec:
    """One instance of a scene.

    Attributes:
        scene_index: The index of `scene` among the scenes, or `UNMIXED`, `REMIXED` or `OVERLAID`.
        master: The clip that determines the fold and the source recording.
        sources: The placements on each of the scene's sources, the master's first.
        augmentation_seed: The seed of the acoustic augmentation, or None for none.
    """

    scene_index: int
    scene: Scene
    master: Clip
    sample_count: int
    sources: tuple[Source, ...]
    augmentation_seed: int | None = None

    def iterate_placements(self, sources: slice = slice(None)) -> Iterator[Placement]:
        """Yield the placements on some sources."""
        return (placement for source in self.sources[sources] for placement in source)

    def get_events(self, sources: slice = slice(None)) -> list[Event]:
        """Return the events on some sources."""
        return [
            event for placement in self.iterate_placements(sources) for event in placement.get_events(self.sample_count)
        ]

    def describe_content(self) -> tuple:
        """Return everything that determines its audio and labels, without paths. Studies store digests of this."""
        sources = [[(p.clip.digest, p.start, p.speed) for p in source] for source in self.sources]
        events = [(round(event.onset, 4), round(event.offset, 4), event.label) for event in self.get_events()]
        content = self.scene_index, self.scene.azimuths, self.scene.snrs, self.sample_count, sources, events
        partial_labels = [
            (sorted(p.clip.tags), [(s.onset, s.offset, sorted(s.classes or ["*"])) for s in p.clip.labelled_spans])
            for p in self.iterate_placements()
            if not p.clip.is_fully_labelled
        ]
        return *content, self.augmentation_seed, *partial_labels


def create_plain_scene(snrs: Sequence[float] = ()) -> Scene:
    """Return a scene without directions, with the master's level in dB over each further source."""
    return Scene((0.0,) * (len(snrs) + 1), (0.0, *snrs))


def split_unmixed(clip: Clip, sample_count: int) -> list[MixtureSpec]:
    """Return a clip as it was recorded, in equal parts of about `sample_count` samples."""
    part_count = max(1, round(clip.sample_count / sample_count))
    bounds = [int(index * (clip.sample_count / part_count)) for index in range(part_count)] + [clip.sample_count]
    return [
        MixtureSpec(UNMIXED, create_plain_scene(), clip, stop - start, ((Placement(clip, -start),),))
        for start, stop in pairwise(bounds)
    ]


def sample_unmixed(clips: Sequence[Clip], hours: float, rng: np.random.Generator) -> list[MixtureSpec]:
    """Return clips as they were recorded, in parts of about 30 s.

    Beyond `hours` (0: no limit), each fold contributes equally, and parts with and without classes alternate.
    """
    folds, chosen = group_by_fold(clips), []
    for fold_clips in folds.values():
        parts = [part for clip in fold_clips for part in split_unmixed(clip, _get_part_length(clip))]
        shuffled = [parts[index] for index in rng.permutation(len(parts))]
        has_classes = [bool(part.get_events() or part.master.tags) for part in shuffled]
        groups = (
            [part for part, flag in zip(shuffled, has_classes, strict=True) if flag is value] for value in (True, False)
        )
        remaining_seconds = hours * 3600 / len(folds) if hours else math.inf
        for part in filter(None, chain.from_iterable(zip_longest(*groups))):
            if remaining_seconds > 0:
                chosen.append(part)
                remaining_seconds -= part.sample_count / part.master.sample_rate
    return chosen


def _get_part_length(clip: Clip) -> int:
    """A tagged clip stays whole, because its tags do not hold for each part."""
    return clip.sample_count if clip.tags else _UNMIXED_SECONDS * clip.sample_rate


def check_mixture_count(count: int) -> None:
    """Raise `SedError` if `count` exceeds `MAX_MIXTURE_COUNT`."""
    if count > MAX_MIXTURE_COUNT:
        raise SedError(f"these settings ask for {count} scene instances; the limit is {MAX_MIXTURE_COUNT}")
