"""Log-mel spectra and MFCCs of whole clips, by the definitions that librosa uses."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sed.features.config import FrequencyRange
from sed.features.mel import MelSpectrogram, compute_slaney_edges, create_hann_window

RANGE_DB = 80
_MFCC_BANDS, _COEFFICIENTS, _DELTAS, _DOUBLE_DELTAS = 40, 23, 18, 20
_DELTA_RADIUS = 4  # frames on each side to which a delta is fitted
# The orthonormal DCT-II without its 0th coefficient, as (bands, coefficients).
_DCT = np.sqrt(2 / _MFCC_BANDS, dtype=np.float32) * np.cos(
    np.pi / _MFCC_BANDS * np.outer(np.arange(_MFCC_BANDS) + 0.5, np.arange(1, _COEFFICIENTS + 1))
).astype(np.float32)


@cache
def _create_spectrogram(rate: int, bands: int, window: float, hop: float, limits: FrequencyRange) -> MelSpectrogram:
    hann, edges = create_hann_window(round(window * rate / 2) * 2), compute_slaney_edges(*limits, bands)
    return MelSpectrogram(rate, hann, round(hop * rate), edges, unit_area=True, resolve_bands=limits != (0, rate / 2))


def compute_log_mel(
    samples: np.ndarray, rate: int, *, bands: int, window: float, hop: float, frequency_range: FrequencyRange
) -> np.ndarray:
    """Return (frames, bands) of (samples, channels) in dB, from -80 to the peak at 0. Times are in seconds."""
    spectrogram = _create_spectrogram(rate, bands, window, hop, frequency_range)
    padding = len(spectrogram.window) // 2
    power = sum(spectrogram.compute_power(np.pad(channel, padding)[None]) for channel in samples.T)
    assert isinstance(power, np.ndarray)
    power /= max(float(power.max()), 1e-30)
    np.log(np.maximum(power, 10 ** (-RANGE_DB / 10), out=power), out=power)
    power *= 10 / np.log(10)
    return power


def compute_mfcc(samples: np.ndarray, rate: int, *, hop: float, frequency_range: FrequencyRange) -> np.ndarray:
    """Return (frames, 61): 23 coefficients without the 0th, the deltas of the first 18 and the double deltas of 20."""
    coefficients = (
        compute_log_mel(samples, rate, bands=_MFCC_BANDS, window=0.02, hop=hop, frequency_range=frequency_range) @ _DCT
    )
    padded = np.pad(coefficients, ((0, max(0, 2 * _DELTA_RADIUS + 1 - len(coefficients))), (0, 0)), "edge")
    linear = np.arange(-_DELTA_RADIUS, _DELTA_RADIUS + 1, dtype=np.float32)
    quadratic = linear**2 - np.mean(linear**2)
    # The slope and the curvature of a least-squares fit. Frames at the ends take the first and the last fit.
    fit_indices = np.clip(np.arange(len(coefficients)) - _DELTA_RADIUS, 0, len(padded) - len(linear))
    spans = sliding_window_view(padded, len(linear), axis=0)
    slope = spans[:, :_DELTAS] @ (linear / (linear @ linear))
    curvature = spans[:, :_DOUBLE_DELTAS] @ (2 * quadratic / (quadratic @ quadratic))
    return np.hstack([coefficients, slope[fit_indices], curvature[fit_indices]])
