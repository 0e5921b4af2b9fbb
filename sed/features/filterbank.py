"""Gammatone filters, hair cells, ratemap and modulation filters, fused into one pass over the samples.

Filters lie side by side in rows of one flat float32 array at offsets that are known when compiling. That lets LLVM
see that the rows do not overlap, and run a row of filters in each vector instruction.
"""

import numpy as np
from numba import njit

from sed.features.auditory_units import HOP_LENGTH, SAMPLE_RATE

RATEMAP_BANDS, AMS_BANDS, MODULATIONS = 32, 16, 8
AMS_SIZE = AMS_BANDS * MODULATIONS
DECIMATION = 4
_BANDS = RATEMAP_BANDS + AMS_BANDS
_DECAY = np.float32(np.exp(-1 / (0.008 * SAMPLE_RATE)))
_WINDOW = (np.hanning(2 * HOP_LENGTH) ** 2 * (1 - float(_DECAY)) ** 2 / (2 * HOP_LENGTH)).astype(np.float32)
_TINY = np.float32(1e-30)

# State: four complex gammatone stages, the ratemap's integrator and sums, then the modulation filters and sums.
_LEAKY, _RISING, _FALLING, _ENVELOPE, _PREVIOUS = (row * _BANDS for row in range(8, 13))
_MOD_RE, _MOD_IM, _MOD_SUM = (13 * _BANDS + row * AMS_SIZE for row in range(3))
STATE_SIZE = _MOD_SUM + AMS_SIZE
# Coefficients follow the state; last comes the modulation filters' input, repeated for each of them.
_POLE_RE, _POLE_IM, _GAIN = (STATE_SIZE + row * _BANDS for row in range(3))
_MOD_POLE_RE, _MOD_POLE_IM, _MOD_OUT_RE, _MOD_OUT_IM, _MOD_IN = (_GAIN + _BANDS + row * AMS_SIZE for row in range(5))


def compute_center_frequencies(bands: int) -> np.ndarray:
    """Return center frequencies from 80 to 8000 Hz, evenly spaced on the ERB scale."""
    corner = 24.7 * 9.265
    return corner * np.expm1(np.linspace(np.log1p(80 / corner), np.log1p(8000 / corner), bands))


def _design_modulation_filters() -> tuple[np.ndarray, np.ndarray]:
    """Each Butterworth filter as y = Re(weight z), z[n] = pole z[n-1] + x[n] + x[n-1].

    This is the bilinear transform of its partial fractions. Unlike a biquad, it stays accurate in float32 at 4 Hz.
    """
    centers = 2.0 ** np.arange(1, MODULATIONS + 1)
    cutoff, low, high = (
        np.tan(np.pi * centers * k * DECIMATION / SAMPLE_RATE) for k in (1, 1.25**0.5 - 0.5, 1.25**0.5 + 0.5)
    )
    poles = (low - high) / 2 + 1j * np.sqrt(low * high - (high - low) ** 2 / 4)
    residues = (high - low) * poles / (1j * poles.imag)
    poles[0], residues[0] = -cutoff[0], cutoff[0]
    return (1 + poles) / (1 - poles), residues / (1 - poles)


def _design_coefficients() -> np.ndarray:
    centers = np.concatenate([compute_center_frequencies(RATEMAP_BANDS), compute_center_frequencies(AMS_BANDS)])
    radius = np.exp(-2 * np.pi * 1.018 * (24.7 + 0.108 * centers) / SAMPLE_RATE)
    poles = radius * np.exp(-2j * np.pi * centers / SAMPLE_RATE)
    mod_poles, weights = (np.repeat(values, AMS_BANDS) for values in _design_modulation_filters())
    rows = [poles.real, poles.imag, 2 * (1 - radius) ** 4, mod_poles.real, mod_poles.imag, weights.real, -weights.imag]
    return np.concatenate([*rows, np.zeros(AMS_SIZE)]).astype(np.float32)


_COEFFICIENTS = _design_coefficients()
Complex = tuple[float, float]
Stages = tuple[Complex, Complex, Complex, Complex]


@njit(inline="always")
def _step_one_pole(z: Complex, pole: Complex, x: Complex) -> Complex:
    return x[0] + pole[0] * z[0] - pole[1] * z[1], x[1] + pole[0] * z[1] + pole[1] * z[0]


@njit(inline="always")
def _step_gammatone(z: Stages, pole: Complex, x: float) -> Stages:
    first = _step_one_pole(z[0], pole, (x, np.float32(0)))  # type: ignore[arg-type]
    second = _step_one_pole(z[1], pole, first)
    third = _step_one_pole(z[2], pole, second)
    return first, second, third, _step_one_pole(z[3], pole, third)


@njit(inline="always")
def _filter_pair(m: np.ndarray, x0: float, x1: float, phase: int) -> None:
    """Two samples through every band; `phase` is the index of the first in its hop."""
    zero = np.float32(0)
    rise0, rise1, fall0, fall1 = (
        _WINDOW[phase],
        _WINDOW[phase + 1],
        _WINDOW[HOP_LENGTH + phase],
        _WINDOW[HOP_LENGTH + phase + 1],
    )
    for b in range(_BANDS):
        pole, gain = (m[_POLE_RE + b], m[_POLE_IM + b]), m[_GAIN + b]
        z = (
            (m[b], m[_BANDS + b]),
            (m[2 * _BANDS + b], m[3 * _BANDS + b]),
            (m[4 * _BANDS + b], m[5 * _BANDS + b]),
            (m[6 * _BANDS + b], m[7 * _BANDS + b]),
        )
        z = _step_gammatone(z, pole, gain * x0)
        envelope = max(z[3][0], zero)
        y0 = _DECAY * m[_LEAKY + b] + envelope
        z = _step_gammatone(z, pole, gain * x1)
        y1 = _DECAY * y0 + max(z[3][0], zero)
        m[b], m[_BANDS + b] = z[0]
        m[2 * _BANDS + b], m[3 * _BANDS + b] = z[1]
        m[4 * _BANDS + b], m[5 * _BANDS + b] = z[2]
        m[6 * _BANDS + b], m[7 * _BANDS + b] = z[3]
        m[_ENVELOPE + b], m[_LEAKY + b] = envelope, y1
        y0, y1 = y0 * y0, y1 * y1
        m[_RISING + b] += rise0 * y0 + rise1 * y1
        m[_FALLING + b] += fall0 * y0 + fall1 * y1


@njit(inline="always")
def _modulate(m: np.ndarray) -> None:
    """The latest envelope sample of the AMS bands through every modulation filter."""
    for b in range(AMS_BANDS):
        envelope = m[_ENVELOPE + RATEMAP_BANDS + b]
        summed = envelope + m[_PREVIOUS + b]
        m[_PREVIOUS + b] = envelope
        for j in range(MODULATIONS):
            m[_MOD_IN + j * AMS_BANDS + b] = summed
    for k in range(AMS_SIZE):
        pole = m[_MOD_POLE_RE + k], m[_MOD_POLE_IM + k]
        z = _step_one_pole((m[_MOD_RE + k], m[_MOD_IM + k]), pole, (m[_MOD_IN + k], np.float32(0)))  # type: ignore[arg-type]
        m[_MOD_RE + k], m[_MOD_IM + k] = z
        m[_MOD_SUM + k] += abs(m[_MOD_OUT_RE + k] * z[0] + m[_MOD_OUT_IM + k] * z[1])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _filter_hops(x: np.ndarray, m: np.ndarray, pool: int, halves: np.ndarray, sums: np.ndarray) -> None:
    pooled = row = 0
    for hop in range(len(halves)):
        for phase in range(0, HOP_LENGTH, 2):
            _filter_pair(m, x[hop * HOP_LENGTH + phase], x[hop * HOP_LENGTH + phase + 1], phase)
            if phase % DECIMATION == 0:
                _modulate(m)
                pooled += 1
                if pooled == pool:
                    for k in range(AMS_SIZE):
                        sums[row, k], m[_MOD_SUM + k] = m[_MOD_SUM + k], 0
                    pooled, row = 0, row + 1
        for b in range(RATEMAP_BANDS):
            halves[hop, 0, b], halves[hop, 1, b] = m[_RISING + b], m[_FALLING + b]
        for b in range(_BANDS):
            m[_RISING + b] = m[_FALLING + b] = 0
        for k in range(STATE_SIZE):  # in silence the filters would decay into denormals, which are slow, and stay
            m[k] = m[k] if abs(m[k]) > _TINY else np.float32(0)


def apply_filter_bank(samples: np.ndarray, state: np.ndarray, *, pool: int) -> tuple[np.ndarray, np.ndarray]:
    """Filter whole hops of float32 (channels, samples), updating `state` (channels, STATE_SIZE) in place.

    Returns each hop's term of the ratemap frame that it starts and of the one that it ends, (channels, hops, 2, 32),
    and the modulation filters' absolute output summed over every `pool` envelope samples, (channels, pools, 128).
    To continue in another call, the samples must fill whole pools.
    """
    channels, hops = len(samples), samples.shape[1] // HOP_LENGTH
    halves = np.empty((channels, hops, 2, RATEMAP_BANDS), np.float32)
    sums = np.empty((channels, hops * HOP_LENGTH // DECIMATION // pool, AMS_SIZE), np.float32)
    buffer = np.empty(STATE_SIZE + len(_COEFFICIENTS) + 16, np.float32)
    memory = buffer[-buffer.ctypes.data % 64 // 4 :][: len(buffer) - 16]  # rows that start on a cache line
    memory[STATE_SIZE:] = _COEFFICIENTS
    for channel in range(channels):
        memory[:STATE_SIZE] = state[channel]
        _filter_hops(samples[channel], memory, pool, halves[channel], sums[channel])
        state[channel] = memory[:STATE_SIZE]
    return halves, sums
