"""Mel filter banks and mel power spectrograms, which every spectral front end shares."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_BATCH_VALUE_COUNT = 1 << 17  # windowed samples that fit the processor's cache
_KNEE_HZ, _KNEE_MEL, _MELS_PER_LOG = 1000, 15, 27 / np.log(6.4)


def compute_slaney_edges(low: float, high: float, band_count: int) -> np.ndarray:
    """Return `band_count + 2` band edges in Hz on Slaney's mel scale, which is linear below 1 kHz."""
    limits = np.array([low, high]) / _KNEE_HZ
    mels = np.where(limits < 1, _KNEE_MEL * limits, _KNEE_MEL + _MELS_PER_LOG * np.log(np.maximum(limits, 1)))
    mels = np.linspace(mels[0], mels[1], band_count + 2)
    return _KNEE_HZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp((mels - _KNEE_MEL) / _MELS_PER_LOG))


def compute_htk_edges(low: float, high: float, band_count: int, corner: float = 700) -> np.ndarray:
    """Return `band_count + 2` band edges in Hz, evenly spaced in `log(1 + frequency / corner)`."""
    return corner * np.expm1(np.linspace(np.log1p(low / corner), np.log1p(high / corner), band_count + 2))


@cache
def create_hann_window(size: int) -> np.ndarray:
    """Return a periodic float32 Hann window."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


class MelSpectrogram:
    """Triangular filters on the power spectrum of windowed frames.

    Args:
        sample_rate: In Hz.
        window: The float32 analysis window.
        hop_length: Samples between frames.
        edges: The band edges in Hz. Band b rises from edge b, peaks at edge b + 1 and ends at edge b + 2.
        unit_area: Whether each filter has an area of 1 instead of a peak of 1.
        resolve_bands: Whether to zero-pad the FFT until each filter covers a bin.
    """

    def __init__(
        self,
        sample_rate: int,
        window: np.ndarray,
        hop_length: int,
        edges: np.ndarray,
        *,
        unit_area: bool,
        resolve_bands: bool = True,
    ) -> None:
        self.window, self.hop_length, self.edges = window, hop_length, edges
        widths, self._fft_size = edges[2:] - edges[:-2], len(window)
        while resolve_bands and sample_rate / self._fft_size > 0.7 * widths.min():
            self._fft_size *= 2
        bins = np.fft.rfftfreq(self._fft_size, 1 / sample_rate)
        filters = np.stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(len(widths))], axis=1)
        self._filters = ((filters * 2 / widths if unit_area else filters) * self._fft_size).astype(np.float32)

    def compute_power(self, signal: np.ndarray) -> np.ndarray:
        """Return float32 (frames, bands) for the whole frames of (channels, samples). Channels add as powers."""
        frame_count = max(0, (signal.shape[1] - len(self.window)) // self.hop_length + 1)
        power = np.zeros((frame_count, self._filters.shape[1]), np.float32)
        if not frame_count:
            return power
        batch_size = max(1, _BATCH_VALUE_COUNT // self._fft_size)
        for frames in sliding_window_view(signal, len(self.window), axis=1)[:, :: self.hop_length]:
            for start in range(0, frame_count, batch_size):
                # Without `norm`, NumPy transforms float32 in double precision, which is eight times slower.
                spectra = np.fft.rfft(frames[start : start + batch_size] * self.window, self._fft_size, norm="ortho")
                power[start : start + batch_size] += (spectra.real**2 + spectra.imag**2) @ self._filters
        return power
