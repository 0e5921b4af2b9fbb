"""Gain control before the filter bank; compression and the mean over channels after it."""

import numpy as np
from numba import njit

from sed.features.auditory_units import HOP_LENGTH, SAMPLE_RATE

_DECAY = np.exp(-1 / (4 * SAMPLE_RATE))
POWER, WEIGHT, OFFSET = range(3)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def control_gain(x: np.ndarray, state: np.ndarray, dc_rate: float, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Divide whole hops of (samples, channels) by the running RMS of the loudest channel, plus `floor`.

    `state` is (3, channels) and updated in place: the running POWER; the WEIGHT that this mean has gathered, which
    corrects its start; and the DC OFFSET, which is followed at `dc_rate` a sample and removed.
    Returns (channels, samples), and each channel's power at the end of each hop as (channels, hops).
    """
    channels, hops = x.shape[1], len(x) // HOP_LENGTH
    out = np.empty((channels, hops * HOP_LENGTH), np.float32)
    powers = np.empty((channels, hops), np.float64)
    loudest = np.empty(HOP_LENGTH, np.float32)
    for hop in range(hops):
        loudest[:] = 0
        for c in range(channels):
            power, weight, offset = state[POWER, c], state[WEIGHT, c], state[OFFSET, c]
            for n in range(HOP_LENGTH):
                value = x[hop * HOP_LENGTH + n, c] - offset
                offset = (1 - dc_rate) * offset + dc_rate * x[hop * HOP_LENGTH + n, c]
                power = _DECAY * power + (1 - _DECAY) * value * value
                weight = _DECAY * weight + (1 - _DECAY)
                out[c, hop * HOP_LENGTH + n] = value if abs(value) > 1e-20 else 0
                loudest[n] = max(loudest[n], np.float32(power) / np.float32(weight))
            state[POWER, c] = powers[c, hop] = power if power > 1e-30 else 0
            state[WEIGHT, c], state[OFFSET, c] = weight, offset if abs(offset) > 1e-30 else 0
        for c in range(channels):
            row = out[c, hop * HOP_LENGTH : (hop + 1) * HOP_LENGTH]
            for n in range(HOP_LENGTH):
                row[n] /= np.sqrt(loudest[n]) + np.float32(floor)
    return out, powers


def compress(values: np.ndarray) -> np.ndarray:
    """Raise to the power 0.1, in place. NumPy vectorises `log` and `exp` on more processors than `power`."""
    with np.errstate(divide="ignore"):
        np.log(values, out=values)
    values *= 0.1
    return np.exp(values, out=values)


def average_channels(features: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Average (channels, frames, features). A channel whose power is over 40 dB down is dead, and fades out."""
    weights = np.minimum(1, 1e4 * (powers + 1e-30) / (powers.max(axis=0) + 1e-30))
    weights = np.broadcast_to(weights / weights.sum(axis=0), features.shape[:2]).astype(np.float32)
    return np.einsum("ctf,ct->tf", features, weights)
