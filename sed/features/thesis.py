"""The exact post-processing of the filter bank in Lu (2018), which needs the whole recording."""

import numpy as np
from numba import njit

from sed.errors import SedError
from sed.features.auditory_units import HOP_LENGTH, SAMPLE_RATE
from sed.features.filterbank import AMS_SIZE, DECIMATION, RATEMAP_BANDS, STATE_SIZE, apply_filter_bank
from sed.features.levels import POWER, WEIGHT, average_channels, compress, control_gain

MAX_CHANNEL_HOURS = 4
_AMS_HOP, _AMS_WINDOW = 128, 512


class ThesisExtractor:
    """Buffers the audio, and returns all frames from `flush`."""

    def __init__(self, channels: int) -> None:
        self.state: dict[str, np.ndarray] = {}
        self._blocks = [np.zeros((0, channels), np.float32)]
        self._size = 0

    def push(self, samples: np.ndarray) -> np.ndarray:
        self._size += samples.size
        if self._size > MAX_CHANNEL_HOURS * 3600 * SAMPLE_RATE:
            raise SedError(f"`thesis` features take at most {MAX_CHANNEL_HOURS} hours of mono, or half that of stereo")
        self._blocks.append(samples.copy())
        return np.zeros((0, RATEMAP_BANDS + AMS_SIZE), np.float32)

    def flush(self) -> np.ndarray:
        channels = self._blocks[0].shape[1]
        length = self._size // channels
        frames = max(0, length // HOP_LENGTH - 1)
        if not frames:
            return self.push(self._blocks[0])
        # Whole hops, and for the shortest sounds one whole AMS window.
        padding = max(length // HOP_LENGTH + 1, _AMS_WINDOW * DECIMATION // HOP_LENGTH + 1) * HOP_LENGTH - length
        samples = np.concatenate([*self._blocks, np.zeros((padding, channels), np.float32)])
        self._blocks.clear()
        gain = np.zeros((3, channels))
        gain[POWER], gain[WEIGHT] = [np.mean(x**2, dtype=np.float64) for x in samples[: min(length, SAMPLE_RATE)].T], 1
        samples, powers = control_gain(samples, gain, 0.0, 1e-8)
        powers = powers.mean(axis=1, keepdims=True)
        halves, sums = apply_filter_bank(samples, np.zeros((channels, STATE_SIZE), np.float32), pool=_AMS_HOP)
        del samples

        ratemap = compress(halves[:, :frames, 0] + halves[:, 1 : frames + 1, 1])
        for ear in ratemap:
            if len(audible := ear[ear > 0.01]):
                ear *= 0.5 / np.median(audible)
        overlap = _AMS_WINDOW // _AMS_HOP
        windows = max(1, -(-length // DECIMATION) // _AMS_HOP - overlap + 1)
        ams = np.sum([sums[:, lag : lag + windows] for lag in range(overlap)], axis=0) / _AMS_WINDOW
        aligned = np.empty((channels, frames, AMS_SIZE), np.float32)
        for channel in range(channels):
            _align(ams[channel], aligned[channel])
        return np.hstack([average_channels(ratemap, powers), average_channels(compress(aligned), powers)])


@njit(cache=True, nogil=True, error_model="numpy")
def _pchip_slopes(y: np.ndarray) -> np.ndarray:
    """Fritsch and Carlson's slopes, which keep each column monotone between its evenly spaced points."""
    last = len(y) - 1
    slopes = np.zeros_like(y)
    for k in range(1, last):
        for c in range(y.shape[1]):
            before, after = np.float64(y[k, c] - y[k - 1, c]), np.float64(y[k + 1, c] - y[k, c])
            slopes[k, c] = 2 * before * after / (before + after) if before * after > 0 else 0
    for end, inward in ((0, 1), (last, -1)):
        for c in range(y.shape[1] if last else 0):
            near = np.float64(y[end + inward, c] - y[end, c])
            far = np.float64(y[end + 2 * inward, c] - y[end + inward, c]) if last > 1 else near
            slope = (3 * near - far) / 2
            slopes[end, c] = inward * (0 if slope * near <= 0 else 3 * near if abs(slope) > 3 * abs(near) else slope)
    return slopes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _align(y: np.ndarray, out: np.ndarray) -> None:
    """Interpolate rows 32 ms apart to rows 10 ms apart, repeating the last. SciPy's PCHIP is far slower."""
    slopes = _pchip_slopes(y)
    last = len(y) - 1
    for t in range(len(out)):
        position = min(t, 16 * last // 5) * 5 / 16
        k = int(position)
        s, following = position - k, min(k + 1, last)
        a, b = np.float32((1 + 2 * s) * (1 - s) ** 2), np.float32(s * s * (3 - 2 * s))
        da, db = np.float32(s * (1 - s) ** 2), np.float32(s * s * (s - 1))
        y0, y1, d0, d1, row = y[k], y[following], slopes[k], slopes[following], out[t]
        for c in range(len(row)):
            row[c] = max(a * y0[c] + b * y1[c] + da * d0[c] + db * d1[c], np.float32(0))
