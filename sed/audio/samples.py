"""Validation and conversion of samples from a file, an array or a stream."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sed.errors import SedError

MIN_RATE, MAX_RATE = 4000, 768_000
MAX_CHANNELS = 64
BLOCK_VALUES = 1 << 18  # block size, in samples times channels
_MAX_MAGNITUDE = 1e12  # float files scaled like 32-bit integers pass; beyond this, powers overflow


class AudioStream(NamedTuple):
    """An open recording.

    Attributes:
        rate: The sample rate in Hz.
        channels: The channel count.
        blocks: Yields float32 arrays of shape (samples, channels), once.
        declared_length: The sample count according to the header, or 0 if it is unknown.
    """

    rate: int
    channels: int
    blocks: Iterator[np.ndarray]
    declared_length: int = 0


def check_layout(rate: float, channels: int) -> None:
    """Raise `SedError` if the sample rate in Hz or the channel count is out of range."""
    if not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise SedError(f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz, not {rate}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise SedError(f"audio must have 1 to {MAX_CHANNELS} channels, not {channels}")


def as_columns(samples: ArrayLike) -> np.ndarray:
    """Return a (samples, channels) view of numbers of shape (samples,) or (samples, channels)."""
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise SedError(
            f"audio must be numbers shaped (samples,) or (samples, channels), not {array.dtype}{array.shape}"
        )
    if array.ndim == 2 and array.shape[1] > MAX_CHANNELS:
        raise SedError(f"audio of shape {array.shape} is not (samples, channels); transpose it")
    return array[:, None] if array.ndim == 1 else array


def from_pcm(data: bytes, channels: int) -> np.ndarray:
    """View interleaved little-endian 16-bit samples as (samples, channels)."""
    if len(data) % (2 * channels):
        raise SedError(f"{len(data)} bytes are not whole 16-bit samples of {channels} channels")
    return np.frombuffer(data, "<i2").reshape(-1, channels)


def as_float(samples: np.ndarray) -> np.ndarray:
    """Return contiguous float32, with 8, 16 and 32-bit integers scaled so that full scale is 1."""
    if samples.dtype.kind == "f" or samples.dtype.itemsize > 4:
        return np.ascontiguousarray(samples, np.float32)
    full_scale = 2 ** (8 * samples.dtype.itemsize - 1)
    scaled = np.multiply(samples, np.float32(1 / full_scale), dtype=np.float32, order="C")
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def check_finite(samples: np.ndarray, rate: int, start: int = 0) -> None:
    """Raise `SedError` with the time of the first NaN or overflow in a block that begins at sample `start`."""
    if samples.size and not max(samples.max(), -samples.min()) < _MAX_MAGNITUDE:
        index = int(np.argmin((np.abs(samples) < _MAX_MAGNITUDE).all(axis=1)))
        description = "NaN" if np.isnan(samples[index]).any() else "infinite or out-of-range"
        raise SedError(f"{description} sample at {(start + index) / rate:.3f} s")
