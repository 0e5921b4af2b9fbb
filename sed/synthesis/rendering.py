"""Rendering a mixture specification to audio."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from threading import Lock

import numpy as np
import soxr
from cachetools import LRUCache, cached
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from sed.audio.activity import compute_active_power
from sed.synthesis.augmentation import NOMINAL_RATE, AcousticAugmentation
from sed.synthesis.clips import Clip, read_clip_audio
from sed.synthesis.hrirs import HrirSet
from sed.synthesis.mixtures import MixtureSpec, Source
from sed.synthesis.scenes import UNMIXED

# Part of every feature store's cache key. Increment it when a specification renders to other audio or labels.
SYNTHESIS_VERSION = 2
_SPECTRUM_SIZE = 256


def render_mixture(mixture: MixtureSpec, hrirs: HrirSet) -> np.ndarray:
    """Return float32 (samples, channels). Without augmentation, the louder channel of a mixture has RMS 1."""
    if mixture.scene_index == UNMIXED:
        return _render_dry(mixture.sources[0], mixture.sample_count)[:, None]
    augmentation = None
    if mixture.augmentation_seed is not None:
        labelled = (placement.clip for placement in mixture.iterate_placements() if placement.clip.has_classes)
        bandwidth = max(map(_estimate_min_bandwidth, labelled), default=0)
        use_hrirs = mixture.scene_index >= 0
        augmentation = AcousticAugmentation(mixture.augmentation_seed, use_hrirs=use_hrirs, min_bandwidth=bandwidth)
    audio = reduce(iadd, render_sources(mixture, hrirs, augmentation))
    magnitudes = np.abs(audio)
    audio[magnitudes < 1e-6 * magnitudes.max()] = 0  # the FFT's rounding noise, which features would amplify
    audio *= np.float32((max(channel @ channel for channel in audio) / mixture.sample_count or 1) ** -0.5)
    return np.stack(list(augmentation.apply_recorder(audio) if augmentation else audio), axis=1)


def render_sources(
    mixture: MixtureSpec, hrirs: HrirSet, augmentation: AcousticAugmentation | None = None
) -> Iterator[np.ndarray]:
    """Yield each source as (channels, samples), at the level that its SNR specifies."""
    for source, azimuth, snr in zip(mixture.sources, mixture.scene.azimuths, mixture.scene.snrs, strict=True):
        dry, hrir = _render_dry(source, mixture.sample_count), hrirs.get_response(azimuth)
        if augmentation:
            audio = _convolve(dry, augmentation.sample_response(hrir), augmentation.delay)
        else:
            audio = _convolve(dry, hrir, 0) if mixture.scene_index >= 0 else dry[None]
        audio *= np.float32(10 ** (-snr / 20) / np.sqrt(compute_active_power(audio, mixture.master.sample_rate) or 1))
        yield audio


def _convolve(signal: np.ndarray, response: np.ndarray, delay: int) -> np.ndarray:
    """Convolve by overlap-save, which needs fewer copies than SciPy's overlap-add and avoids its slow import."""
    overlap = response.shape[1] - 1
    size = 4 << overlap.bit_length()
    padded = np.zeros(len(signal) + size + overlap, np.float32)
    padded[overlap : overlap + len(signal)] = signal
    spectra = rfft(sliding_window_view(padded[delay:], size)[:: size - overlap])
    blocks = irfft(spectra * rfft(response, size)[:, None], overwrite_x=True)
    return blocks[..., overlap:].reshape(len(response), -1)[:, : len(signal)]


@cached(LRUCache(100_000), key=lambda clip: (clip.digest, clip.sample_rate), lock=Lock())
def _compute_gain(clip: Clip) -> np.float32:
    return np.float32((compute_active_power(read_clip_audio(clip), clip.sample_rate) or 1) ** -0.5)


@cached(LRUCache(100_000), key=lambda clip: (clip.digest, clip.sample_rate), lock=Lock())
def _estimate_min_bandwidth(clip: Clip) -> float:
    """Return the nominal frequency below which a clip has 20% of its power, from at most 256 frames."""
    audio = read_clip_audio(clip)
    frames = np.resize(audio, (len(audio) // _SPECTRUM_SIZE + 1, _SPECTRUM_SIZE))
    spectra = rfft(frames[:: len(frames) // 256 + 1] * np.hanning(_SPECTRUM_SIZE).astype(np.float32))
    cumulative = np.cumsum(np.square(np.abs(spectra)).sum(axis=0))
    return float(np.searchsorted(cumulative, 0.2 * cumulative[-1])) * NOMINAL_RATE / _SPECTRUM_SIZE


def _render_dry(source: Source, sample_count: int) -> np.ndarray:
    """Return a source's clips in sequence, each at the same active power."""
    signal = np.zeros(sample_count, np.float32)
    for placement in source:
        clip, start, speed = placement.clip, max(0, placement.start), placement.speed
        first, last = round((start - placement.start) * speed), round((sample_count - placement.start) * speed)
        audio = read_clip_audio(clip, slice(first, max(first, last)))
        if speed != 1 and len(audio):
            audio = soxr.resample(audio, clip.sample_rate * speed, clip.sample_rate, "MQ")[: sample_count - start]
        np.multiply(audio, _compute_gain(clip), out=signal[start : start + len(audio)])
    return signal
