"""Log-mel spectra relative to the running level. They are causal and need no Numba."""

from functools import lru_cache
from itertools import accumulate

import numpy as np

from sed.features.config import LOG_MEL_BAND_COUNT, FrontEnd
from sed.features.mel import MelSpectrogram, compute_htk_edges, create_hann_window

_WINDOW_HOPS = 3.2
_LEVEL_DECAY = float(np.exp(-1 / 400))  # per frame: a time constant of 4 s at 100 frames per second
_LEVEL_FLOOR = 1e-11
_BAND_FLOOR = np.float32(1e-5)
_PASSBAND = 0.925  # of the Nyquist frequency; the resampler attenuates what lies above


@lru_cache(maxsize=8)
def create_spectrogram(front_end: FrontEnd) -> MelSpectrogram:
    """Return the filter bank of a `logmel` front end. Its bands start above the bins that a DC offset leaks into."""
    size, (low, high) = round(_WINDOW_HOPS * front_end.hop_length), front_end.frequency_range
    bin_width = front_end.sample_rate / size
    low, high = max(low, 1.6 * bin_width, high / 160), min(high, _PASSBAND * front_end.sample_rate / 2)
    edges = compute_htk_edges(low, high, LOG_MEL_BAND_COUNT, corner=700 * front_end.frequency_range[1] / 8000)
    window = create_hann_window(size) * np.float32(np.sqrt(16 / 3) / size)  # the bins sum to the signal's power
    return MelSpectrogram(front_end.sample_rate, window, front_end.hop_length, edges, unit_area=False)


class LogMelExtractor:
    """Channels add as powers, so their number, their polarity and dead channels change only the level."""

    def __init__(self, channel_count: int, front_end: FrontEnd) -> None:
        self.spectrogram = create_spectrogram(front_end)
        self.state: dict[str, np.ndarray] = {"pending": np.zeros((0, channel_count), np.float32), "level": np.zeros(2)}

    def push(self, samples: np.ndarray) -> np.ndarray:
        bands = self.compute_power(samples)
        if not len(bands):
            return bands
        bands /= self._update_level(bands.sum(axis=1))[:, None]
        bands += _BAND_FLOOR
        return np.log(bands, out=bands)

    def flush(self) -> np.ndarray:
        return np.zeros((0, LOG_MEL_BAND_COUNT), np.float32)

    def compute_power(self, samples: np.ndarray) -> np.ndarray:
        """Take (samples, channels), and return the power of the completed (frames, bands) before normalization."""
        pending, hop_length = self.state["pending"], self.spectrogram.hop_length
        if not len(pending):
            pending = np.repeat(samples[:1], len(self.spectrogram.window) - 2 * hop_length, axis=0)
        signal = np.empty((samples.shape[1], len(pending) + len(samples)), np.float32)
        signal[:, : len(pending)], signal[:, len(pending) :] = pending.T, samples.T
        power = self.spectrogram.compute_power(signal)
        self.state["pending"] = signal[:, len(power) * hop_length :].T
        return power

    def _update_level(self, powers: np.ndarray) -> np.ndarray:
        """Return the exponential moving average of `powers` at each frame, with bias correction at the start."""
        total, weight = self.state["level"].tolist()
        totals = list(accumulate(powers.tolist(), lambda mean, power: _LEVEL_DECAY * mean + power, initial=total))[1:]
        limit = 1 / (1 - _LEVEL_DECAY)
        weights = limit + (weight - limit) * _LEVEL_DECAY ** np.arange(1, len(powers) + 1)
        self.state["level"] = np.array([totals[-1], weights[-1]])
        return (totals / weights + _LEVEL_FLOOR).astype(np.float32)
