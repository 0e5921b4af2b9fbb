"""The sounds that mixtures are made of: the segments of a data set's recordings, at the synthesis sample rate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from sed.annotations.events import Event, clip_events
from sed.audio.reading import open_audio
from sed.audio.resampling import Resampler
from sed.datasets.manifest import DIGEST_SAMPLE_RATE, LabelledSpan, Recording
from sed.errors import SedError
from sed.files import get_cache_directory, write_atomically
from sed.parallel import get_cpu_count, open_thread_pool

_MEMORY_CACHE_BYTES = 512 << 20
_CACHED_PEAK = 1000  # uses the range of float16, so that quiet samples keep their precision


@dataclass(frozen=True, slots=True)
class Clip:
    """A mono sound with its labels. Times are in seconds from its start.

    Attributes:
        name: The name of its recording.
        digest: Identifies its audio.
        label: The class of an isolated sound. None for a negative, and for a segment of a longer recording.
        is_isolated: Whether it is one sound or a negative, as opposed to a recording with its own background.
        labelled_spans: Where the absence of an event means that a class is inactive.
        tags: The classes that are active somewhere in its recording, at unknown times.
        group_index: The index of its source recording in the data set.
        audio_path: The audio file of an isolated sound, or else a `.npy` file in the cache.
    """

    name: str
    digest: str
    audio_path: Path
    sample_rate: int
    sample_count: int
    fold: int
    label: str | None = None
    is_isolated: bool = True
    events: tuple[Event, ...] = ()
    labelled_spans: tuple[LabelledSpan, ...] = ()
    tags: frozenset[str] = frozenset()
    is_whole_recording: bool = True
    group_index: int = 0

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return self.sample_count / self.sample_rate

    @property
    def is_master(self) -> bool:
        """Whether it can be the first source of a scene. Isolated negatives only distract."""
        return bool(self.label) or not self.is_isolated

    @property
    def is_fully_labelled(self) -> bool:
        """Whether every class is known at every time."""
        return any(s.classes is None and s.onset <= 0 and s.offset >= self.duration - 1e-3 for s in self.labelled_spans)

    @property
    def has_classes(self) -> bool:
        """Whether any class is known to be active in it."""
        return bool(self.events or self.tags)


def create_clips(recordings: Sequence[Recording], classes: Sequence[str], sample_rate: int) -> list[Clip]:
    """Return a clip for each segment of `recordings`. Recordings that are not isolated are decoded into the cache.

    Only the events and tags of `classes` are kept. A missing tag is a negative only for the classes that occur as tags.
    Unlabelled recordings yield no clip.
    """
    group_indices = {group: index for index, group in enumerate(dict.fromkeys(r.group for r in recordings))}

    tag_classes = frozenset[str]().union(*(recording.tags or () for recording in recordings))

    def convert(recording: Recording) -> list[Clip]:
        return list(
            _split_recording(recording, frozenset(classes), tag_classes, sample_rate, group_indices[recording.group])
        )

    labelled = [r for r in recordings if r.events or r.labelled_spans or r.tags is not None]
    with open_thread_pool(get_cpu_count()) as pool:
        return [clip for clips in pool.map(convert, labelled) for clip in clips]


def _split_recording(
    recording: Recording, classes: frozenset[str], tag_classes: frozenset[str], sample_rate: int, group_index: int
) -> Iterator[Clip]:
    events = [event for event in recording.events if event.label in classes]
    tags = (recording.tags or frozenset()) & classes - {event.label for event in events}
    spans = recording.labelled_spans
    if recording.tags is not None and not spans:
        spans = (LabelledSpan(0, recording.duration, tag_classes - recording.tags),)
    lengths = [max(1, segment.sample_count * sample_rate // DIGEST_SAMPLE_RATE) for segment in recording.segments]
    paths = [recording.path]
    if not recording.is_isolated or len(lengths) > 1:
        paths = [_get_cache_path(segment.digest, sample_rate) for segment in recording.segments]
        if not all(path.exists() for path in paths):
            for path, samples in zip(paths, _decode_segments(recording.path, lengths, sample_rate), strict=True):
                _write_cached(path, samples)
    for segment, path, length in zip(recording.segments, paths, lengths, strict=True):
        start, duration = segment.start / DIGEST_SAMPLE_RATE, segment.sample_count / DIGEST_SAMPLE_RATE
        yield Clip(
            name=recording.name,
            digest=segment.digest,
            audio_path=path,
            sample_rate=sample_rate,
            sample_count=length,
            fold=recording.fold,
            label=recording.label if recording.is_isolated and recording.label in classes else None,
            is_isolated=recording.is_isolated,
            events=tuple(clip_events((event.shift_times(-start) for event in events), duration)),
            labelled_spans=tuple(
                LabelledSpan(max(0, span.onset - start), min(duration, span.offset - start), span.classes)
                for span in spans
                if span.offset > start and span.onset < start + duration
            ),
            tags=tags,
            is_whole_recording=len(lengths) == 1,
            group_index=group_index,
        )


def _decode_segments(path: Path, lengths: Sequence[int], sample_rate: int) -> Iterator[np.ndarray]:
    """Yield the loudest channel of consecutive segments, without DC offset, in exactly those `lengths`."""
    with open_audio(path) as audio:
        resampler, pending = Resampler(audio.rate, audio.channels, sample_rate), list[np.ndarray]()
        for length in lengths:
            pending_count = sum(map(len, pending))
            while pending_count < length:
                block = next(audio.blocks, None)
                pending.append(resampler.flush() if block is None else resampler.push(block))
                pending_count += len(pending[-1])
                if block is None:
                    break
            # Rounding at two sample rates can differ by a few samples; a larger difference is another file.
            if not pending_count or length - pending_count > sample_rate / 1000:
                raise SedError("the file changed while it was being used")
            samples = np.concatenate(pending)
            pending = [samples[length:].copy()]
            channel = max((channel - channel.mean() for channel in samples[:length].T), key=np.var)
            yield np.pad(channel, (0, length - len(channel)))


def _get_cache_path(digest: str, sample_rate: int) -> Path:
    return get_cache_directory() / "audio" / f"{digest}-{sample_rate}.npy"


def _write_cached(path: Path, samples: np.ndarray) -> None:
    peak = np.abs(samples).max()
    with write_atomically(path) as partial, partial.open("wb") as file:
        np.save(file, (samples * (_CACHED_PEAK / peak if peak > 1e-9 else 0)).astype(np.float16))


def cache_audio(digest: str, sample_rate: int, generate: Callable[[], np.ndarray]) -> Path:
    """Return the cache file of a generated sound, and call `generate` only if there is none yet."""
    if not (path := _get_cache_path(digest, sample_rate)).exists():
        _write_cached(path, generate())
    return path


def read_clip_audio(clip: Clip, part: slice = slice(None)) -> np.ndarray:
    """Return float32 (samples,) of a clip, or of a `part` of it."""
    if clip.audio_path.suffix == ".npy":
        return np.load(clip.audio_path, "r")[part].astype(np.float32)
    return _decode_clip(clip)[part]


@cached(
    LRUCache(_MEMORY_CACHE_BYTES, getsizeof=lambda samples: samples.nbytes),
    key=lambda clip: (clip.digest, clip.sample_rate),
    lock=Lock(),
)
def _decode_clip(clip: Clip) -> np.ndarray:
    (samples,) = _decode_segments(clip.audio_path, [clip.sample_count], clip.sample_rate)
    return samples


def group_by_fold(clips: Sequence[Clip]) -> dict[int, list[Clip]]:
    """Return the clips of each fold, in their order."""
    folds: dict[int, list[Clip]] = {}
    for clip in clips:
        folds.setdefault(clip.fold, []).append(clip)
    return folds
