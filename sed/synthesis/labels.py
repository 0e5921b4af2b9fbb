"""Instant and block labels, as one code for each frame and class."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from sed.annotations.events import Event
from sed.audio.activity import find_runs

if TYPE_CHECKING:
    from sed.datasets.manifest import Recording
    from sed.synthesis.mixtures import MixtureSpec

LabelType = Literal["instant", "block"]
# TAGGED: the class is active somewhere in this run of frames. UNCLEAR: its activity is unknown or ambiguous.
TAGGED, UNCLEAR, OFF, ON, DISTRACTOR = -2, -1, 0, 1, 2
BLOCK_SECONDS = 0.5
_BLOCK_ON_FRACTION = 0.75


def _get_frame_slice(onset: float, offset: float, frame_rate: float) -> slice:
    """Return the frames whose centers lie from `onset` to `offset`, both rounded to the nearest center."""
    return slice(max(0, round(frame_rate * onset) - 1), max(0, round(frame_rate * offset)))


def rasterize_events(
    events: Iterable[Event], classes: Sequence[str], frame_count: int, frame_rate: float
) -> np.ndarray:
    """Return the activity of each class as boolean (frames, classes)."""
    active = np.zeros((frame_count, len(classes)), bool)
    for event in events:
        active[_get_frame_slice(event.onset, event.offset, frame_rate), classes.index(event.label)] = True
    return active


def _sum_trailing(values: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the sum over the last `frame_count` frames at each frame."""
    totals = np.cumsum(values, axis=0)
    totals[frame_count:] -= totals[:-frame_count].copy()
    return totals


def compute_block_labels(active: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return ON, OFF or UNCLEAR for boolean (frames, classes), by the fraction of its events in the last 500 ms."""
    codes, block = np.zeros(active.shape, np.int8), round(BLOCK_SECONDS * frame_rate)
    for column in np.flatnonzero(active.any(axis=0)):
        lengths = np.zeros(len(active), int)
        for start, stop in find_runs(active[:, column]):
            lengths[start : stop + block] += stop - start
        fraction = _sum_trailing(active[:, column], block) / lengths.clip(1, block)
        codes[:, column] = np.select([fraction >= _BLOCK_ON_FRACTION, fraction == 0], [ON, OFF], UNCLEAR)
    return codes


def compute_label_codes(master: np.ndarray, distractors: np.ndarray, frame_rate: float) -> dict[LabelType, np.ndarray]:
    """Return both label types as int8 (frames, classes), from the activity of the master and of the distractors."""
    instant, block = master.astype(np.int8), compute_block_labels(master | distractors, frame_rate)
    instant[distractors] = DISTRACTOR
    for column in np.flatnonzero(distractors.any(axis=0)):
        is_recent = _sum_trailing(distractors[:, column], round(BLOCK_SECONDS * frame_rate) + 1) > 0
        block[(block[:, column] != OFF) & is_recent, column] = DISTRACTOR
    return {"instant": instant, "block": block}


def compute_mixture_labels(
    mixture: MixtureSpec, classes: Sequence[str], frame_count: int, frame_rate: float
) -> dict[LabelType, np.ndarray]:
    """Return both label types of a mixture. A class is OFF only where it is labelled in every audible clip."""
    master, distractors = (
        rasterize_events(mixture.get_events(sources), classes, frame_count, frame_rate)
        for sources in (slice(1), slice(1, None))
    )
    codes = compute_label_codes(master, distractors, frame_rate)
    for placement in mixture.iterate_placements():
        if (clip := placement.clip).is_fully_labelled:
            continue
        is_unknown = np.zeros((frame_count, len(classes)), bool)
        extent = _get_frame_slice(placement.start / clip.sample_rate, placement.end / clip.sample_rate, frame_rate)
        is_unknown[extent] = True
        for span in map(placement.to_mixture_time, clip.labelled_spans):
            columns = [span.classes is None or label in span.classes for label in classes]
            is_unknown[_get_frame_slice(span.onset, span.offset, frame_rate), columns] = False
        # A tag holds for the whole recording, so it says nothing about a part of it.
        is_whole = placement.start >= 0 and placement.end <= mixture.sample_count and clip.is_whole_recording
        unknown_codes = np.where([is_whole and label in clip.tags for label in classes], TAGGED, UNCLEAR)
        for values in codes.values():
            np.copyto(values, unknown_codes.astype(np.int8), where=is_unknown & (values == OFF))
    return codes


def is_positive(codes: np.ndarray, *, test: bool = False) -> np.ndarray:
    """Return where a class is active. On a distractor it is positive in training, and masked in the `test`."""
    return codes == ON if test else codes >= ON


def compute_recording_codes(
    recording: Recording, classes: Sequence[str], frame_count: int, frame_rate: float
) -> np.ndarray:
    """Return the instant labels of a whole recording as int8 (frames, classes). Events of other classes are ignored."""
    codes = np.full((frame_count, len(classes)), UNCLEAR, np.int8)
    for span in recording.labelled_spans:
        columns = [span.classes is None or label in span.classes for label in classes]
        codes[_get_frame_slice(span.onset, span.offset, frame_rate), columns] = OFF
    events = (event for event in recording.events if event.label in classes)
    codes[rasterize_events(events, classes, frame_count, frame_rate)] = ON
    return codes
