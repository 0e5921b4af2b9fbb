"""The manifest: what is known about each recording of a data set, whatever its layout."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal

import numpy as np

from sed.annotations.events import Event

type TaskName = Literal["detection", "classification"]

BACKGROUND_LABEL = "general"
SYNTHETIC_MARKER = "SYNTHETIC.txt"
_MIN_NEGATIVE_FRACTION = 0.15


class Split(IntEnum):
    """The role of a recording in one fold of a cross-validation. Feature stores hold these values."""

    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


@dataclass(frozen=True, slots=True)
class LabelledSpan:
    """An interval, in seconds, in which every occurrence of `classes` is labelled. None means all classes."""

    onset: float
    offset: float
    classes: frozenset[str] | None = None


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of a recording that is decoded and fingerprinted as a unit: a whole clip, or about five minutes.

    Attributes:
        start: The index of its first sample at `DIGEST_SAMPLE_RATE`.
        sample_count: Its length at that rate.
        digest: A digest of its loudest channel at that rate, as models store it in `training_clips`.
        is_silent: Whether it is digital silence.
        fingerprints: Digests that do not depend on the gain. A copy at another level has one or more in common.
    """

    start: int
    sample_count: int
    digest: str
    is_silent: bool = False
    fingerprints: tuple[str, ...] = ()


DIGEST_SAMPLE_RATE = 16_000


@dataclass(frozen=True, slots=True)
class Recording:
    """One audio file with its labels. Outside `events` and `labelled_spans`, a class is unknown, not negative.

    Attributes:
        name: The POSIX path relative to the data set's root.
        sample_rate: The file's own rate in Hz.
        segments: Consecutive parts that cover the file.
        file_digest: A digest of the file's bytes.
        group: The identifier of the source recording. It does not depend on the other recordings' order or number.
        fold: The fold of its group.
        is_isolated: Whether it is a clip of one sound or of no class, from a class directory or `general/`.
        label: The one class of the whole clip, for classification. It is `general` in that directory.
        events: Strong labels, merged within each class.
        has_derived_events: Whether `events` come from the energy rule.
        labelled_spans: Where the absence of an event means that a class is inactive.
        tags: Weak labels: the classes that occur somewhere in the file. None if the file has no tag row.
        channel_count: The number of channels in the file.
        source_digest: A digest of the source recording's name, if that name identifies it in other data sets too.
        group_digests: The training digests of all recordings of its group.
    """

    path: Path
    name: str
    sample_rate: int
    segments: tuple[Segment, ...]
    file_digest: str
    group: str = ""
    fold: int = 0
    is_isolated: bool = False
    label: str | None = None
    events: tuple[Event, ...] = ()
    has_derived_events: bool = False
    labelled_spans: tuple[LabelledSpan, ...] = ()
    tags: frozenset[str] | None = None
    channel_count: int = 1
    source_digest: str = ""
    group_digests: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @property
    def classes(self) -> set[str]:
        """The classes of its events and tags."""
        return {event.label for event in self.events} | (self.tags or set())

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return sum(segment.sample_count for segment in self.segments) / DIGEST_SAMPLE_RATE


@dataclass
class Dataset:
    """The recordings of a data set, ordered by name, with their folds.

    Attributes:
        classes: The sorted classes of the task for which the data set was loaded.
        train_folds: The folds that train and validate a detector.
        test_folds: The folds that only test a detector.
        splits: For each fold of a classifier's cross-validation, the `Split` of each recording.
        is_synthetic: Whether the sounds were synthesized by `sedlab demo`.
        tables: The names of the tables that labels were read from, except the onset files of class directories.
        notes: What was derived, read or left out.
        problems: Every error that was found. A data set with problems can only be reported on.
    """

    root: Path
    recordings: list[Recording] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    train_folds: list[int] = field(default_factory=list)
    test_folds: list[int] = field(default_factory=list)
    splits: dict[int, np.ndarray] = field(default_factory=dict)
    is_synthetic: bool = False
    tables: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def has_few_negatives(self) -> bool:
        """Whether the labelled training audio is isolated clips only, of which under 15% have no event."""
        training = [item for item in self.recordings if item.fold in self.train_folds and item.labelled_spans]
        negative_count = sum(not item.events for item in training)
        return all(item.is_isolated for item in training) and negative_count < _MIN_NEGATIVE_FRACTION * len(training)
