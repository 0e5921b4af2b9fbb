"""Choosing the frequency range and the time scale of a front end from the labelled sounds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sed.annotations.events import Event
from sed.audio.reading import open_audio
from sed.datasets.manifest import Dataset, Recording
from sed.features.config import DEFAULT_FREQUENCY_RANGE, FrequencyRange
from sed.features.mel import create_hann_window
from sed.parallel import get_cpu_count, open_thread_pool

_HIGH_LIMITS = (12_000, 16_000, 24_000, 32_000, 48_000, 64_000, 96_000, 128_000, 192_000, 384_000)
_USABLE_FRACTION = 0.9  # of a range's top, below which resampling and the filter bank lose nothing
_RECORDINGS_PER_CLASS = 7
_FRAME_SECONDS, _MAX_FRAME_COUNT, _MIN_BACKGROUND_FRAMES = 0.005, 20_000, 20
_MIN_SNR = 2.5  # the power ratio from which a bin counts as part of the sound


class ClassBand(NamedTuple):
    """The frequencies in Hz below which a class has 10%, 50% and 90% of its power."""

    low: float
    median: float
    high: float


def measure_class_bands(dataset: Dataset, *, above_rate: int = 0) -> dict[str, ClassBand]:
    """Return each class's band: the median over a few of its recordings outside the test folds.

    Only recordings whose sample rate exceeds `above_rate` are decoded. A class that mostly has others is left out.
    """
    by_class = defaultdict(list)
    for recording in sorted(dataset.recordings, key=lambda r: (len(r.segments), r.file_digest)):
        if dataset.splits or recording.fold not in dataset.test_folds:
            for label in _get_labels(recording) & set(dataset.classes):
                by_class[label].append(recording)
    jobs = [
        (recording, label)
        for label, recordings in by_class.items()
        if 2 * sum(recording.sample_rate > above_rate for recording in recordings) >= len(recordings)
        for recording in [r for r in recordings if r.sample_rate > above_rate][:_RECORDINGS_PER_CLASS]
    ]
    bands: dict[str, list[ClassBand]] = defaultdict(list)
    with open_thread_pool(get_cpu_count()) as pool:
        for (_, label), band in zip(jobs, pool.map(lambda job: _measure_band(*job), jobs), strict=True):
            bands[label] += [band] if band else []
    return {label: ClassBand(*np.median(values, axis=0).tolist()) for label, values in bands.items() if values}


def find_classes_above(bands: dict[str, ClassBand], high: float) -> list[str]:
    """Return the classes that have most of their power above what a range up to `high` Hz analyzes."""
    return sorted(label for label, band in bands.items() if band.median > _USABLE_FRACTION * high)


def choose_frequency_range(bands: dict[str, ClassBand], class_count: int, usual_high: float) -> FrequencyRange:
    """Return 0 to `usual_high` Hz if that holds most of every class's power, or else a range that covers all `bands`.

    The bottom rises only if all `class_count` classes lie far above it, as with bats.
    """
    if not (outside := find_classes_above(bands, usual_high)):
        return 0.0, usual_high
    needed = max(bands[label].high for label in outside) / _USABLE_FRACTION
    high = next((limit for limit in _HIGH_LIMITS if limit >= needed), _HIGH_LIMITS[-1])
    low = min(band.low for band in bands.values()) / 2 if len(outside) == class_count else 0
    return low // 1000 * 1000, float(high)


def choose_time_scale(dataset: Dataset, frequency_range: FrequencyRange) -> float:
    """Return longer frames for low frequencies, and shorter ones for ultrasound and for short labelled events."""
    high = frequency_range[1]
    if high < DEFAULT_FREQUENCY_RANGE[1] / 2:
        return 0.25 if high <= 500 else 0.5 if high <= 2000 else 1
    durations = [
        event.offset - event.onset
        for recording in dataset.recordings
        if not recording.has_derived_events and recording.fold not in dataset.test_folds
        for event in recording.events
    ]
    median = float(np.median(durations)) if durations else np.inf
    return 4 if median < 0.03 else 2 if median < 0.2 or high > 24_000 else 1


def _get_labels(recording: Recording) -> set[str]:
    return recording.classes | {recording.label or ""}


def _measure_band(recording: Recording, label: str) -> ClassBand | None:
    """Return the band of the power by which a class's events exceed the rest of the recording, if it has any."""
    events = [event for event in recording.events if event.label == label]
    spectra, is_event = _read_spectra(recording, events)
    if not events and len(spectra):  # without times, the loudest frames stand for the sound
        is_event = spectra.sum(axis=1) >= np.percentile(spectra.sum(axis=1), 80)
    if not is_event.any():
        return None
    power = spectra[is_event].mean(axis=0)
    if np.count_nonzero(~is_event) >= _MIN_BACKGROUND_FRAMES:
        background = spectra[~is_event].mean(axis=0)
        excess = np.where(power > _MIN_SNR * background, power - background, 0)
        power = excess if excess.any() else power
    cumulative = np.cumsum(power, dtype=float)
    bins = np.searchsorted(cumulative, np.array([0.1, 0.5, 0.9]) * cumulative[-1])
    return ClassBand(*(bins * recording.sample_rate / 2 / (len(power) - 1)).tolist())


def _read_spectra(recording: Recording, events: Sequence[Event]) -> tuple[np.ndarray, np.ndarray]:
    """Return power spectra (frames, bins) from one second before the first event on, and which lie in an event."""
    size = 2 * round(_FRAME_SECONDS * recording.sample_rate / 2)
    first_sample = max(0, round((events[0].onset - 1) * recording.sample_rate)) if events else 0
    spectra, centers, position = [np.zeros((0, size // 2 + 1), np.float32)], [np.zeros(0)], 0
    with open_audio(recording.path) as audio:
        for block in audio.blocks:
            if position + len(block) > first_sample and len(block) >= size:
                frames = block[: len(block) // size * size].reshape(-1, size, audio.channels).transpose(0, 2, 1)
                windowed = (frames - frames.mean(axis=2, keepdims=True)) * create_hann_window(size)
                spectra.append(np.square(np.abs(np.fft.rfft(windowed, norm="ortho"))).sum(axis=1))
                centers.append((position + size * (np.arange(len(frames)) + 0.5)) / audio.rate)
            position += len(block)
            if sum(map(len, centers)) > _MAX_FRAME_COUNT:
                break
    times = np.concatenate(centers)
    bounds = np.array([(event.onset - _FRAME_SECONDS / 2, event.offset + _FRAME_SECONDS / 2) for event in events])
    started, ended = (np.searchsorted(np.sort(column), times) for column in bounds.reshape(-1, 2).T)
    return np.concatenate(spectra), started > ended
