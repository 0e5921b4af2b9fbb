"""Where a signal is active, and its power there."""

import numpy as np

_HOPS_PER_SECOND = 100
_FRAME_HOPS = 5
_ACTIVE_RANGE = 1e-4  # 40 dB
_MAX_BRIDGED_PAUSE = 0.2  # seconds


def _compute_hop_power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the mean power of each 10 ms of (samples,) or (channels, samples), summed over channels."""
    samples, hop_length = np.atleast_2d(samples), sample_rate // _HOPS_PER_SECOND
    if samples.shape[1] % hop_length:
        samples = np.pad(samples, ((0, 0), (0, -samples.shape[1] % hop_length)))
    hops = samples.reshape(len(samples), -1, hop_length)
    return np.einsum("chs,chs->h", hops, hops).astype(np.float64) / hop_length


def _compute_98th_percentile(values: np.ndarray) -> float:
    """Equal to `np.percentile`, whose overhead dominates for so few values."""
    return float(np.interp(0.98 * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def compute_active_power(samples: np.ndarray, sample_rate: int) -> float:
    """Return the mean power over the 50 ms frames that lie within 40 dB of the 98th percentile of frame levels."""
    hops = _compute_hop_power(samples, sample_rate)
    frames = np.convolve(hops, np.ones(_FRAME_HOPS))
    if not frames.any():
        return 0.0
    level, floor = _compute_98th_percentile(frames), frames.max() * _ACTIVE_RANGE
    if level <= floor:  # the sound is so short that the percentile lies in the silence around it
        level = _compute_98th_percentile(frames[frames > floor])
    is_active = np.convolve(frames > level * _ACTIVE_RANGE, np.ones(_FRAME_HOPS), "valid") > 0
    return float(hops[is_active].mean())


def find_runs(flags: np.ndarray) -> np.ndarray:
    """Return the start and the exclusive stop of each run of true values, as (runs, 2)."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def find_active_spans(samples: np.ndarray, sample_rate: int) -> list[tuple[float, float]]:
    """Return the onsets and offsets in seconds of an isolated sound, by its energy.

    A frame is active within 30 dB of the peak and 6 dB above the noise floor. Pauses under 0.2 s are bridged.
    """
    power = np.convolve(_compute_hop_power(samples - samples.mean(), sample_rate), np.ones(3))[1:-1]
    peak, floor = power.max(), np.percentile(power, 10)
    threshold = max(peak * 1e-3, floor * 4 if peak > floor * 30 else 0)  # a stationary sound is its own floor
    spans: list[tuple[float, float]] = []
    for onset, offset in (find_runs(power > threshold) / _HOPS_PER_SECOND).tolist():
        if spans and onset - spans[-1][1] < _MAX_BRIDGED_PAUSE:
            onset = spans.pop()[0]
        spans.append((onset, offset))
    return spans
