"""Resampling in chunks of any size."""

import math

import numpy as np
import soxr


class Resampler:
    """A soxr stream whose state is plain arrays.

    soxr cannot save its state, but its filter is finite: `state` keeps the recent input, and a resampler that is
    given that state feeds it to a new soxr stream. The first and last samples are repeated beyond the ends, so that
    a DC offset makes no click.
    """

    def __init__(self, rate: int, channels: int, target: int) -> None:
        self._rate, self._channels, self._target = rate, channels, target
        self._period = rate // math.gcd(rate, target)  # input samples after which both sample grids coincide
        self._margin = math.ceil(rate * 0.05 / self._period) * self._period
        self._soxr: soxr.ResampleStream | None = None
        self._skip = 0
        self.state: dict[str, np.ndarray] = {
            "recent": np.zeros((0, channels), np.float32),
            "counts": np.zeros(2, np.int64),
        }

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Take float32 (samples, channels), and return the resampled ones that are available."""
        if self._rate == self._target or not len(samples):
            return samples
        if not len(self.state["recent"]):
            self.state["recent"] = np.repeat(samples[:1], self._margin, axis=0)
        recent = np.concatenate([self.state["recent"], samples])
        if self._soxr is None:
            self._initialize()
            ready = self._convert(recent)
        else:
            ready = self._convert(samples)
        self.state["counts"] += (len(samples), len(ready))
        input_count, output_count = self.state["counts"].tolist()
        oldest = output_count * self._rate // self._target // self._period * self._period - self._margin
        self.state["recent"] = recent[oldest - input_count :]
        return ready

    def flush(self) -> np.ndarray:
        """Return the rest of the output."""
        recent = self.state["recent"]
        if not len(recent):
            return recent
        input_count, output_count = self.state["counts"].tolist()
        tail = np.repeat(recent[-1:], self._margin, axis=0)
        if self._soxr is None:
            self._initialize()
            tail = np.concatenate([recent, tail])
        return self._convert(tail, last=True)[: max(0, round(input_count * self._target / self._rate) - output_count)]

    def _initialize(self) -> None:
        input_count, output_count = self.state["counts"].tolist()
        self._soxr = soxr.ResampleStream(self._rate, self._target, self._channels)
        self._skip = output_count - (input_count - len(self.state["recent"])) * self._target // self._rate

    def _convert(self, samples: np.ndarray, *, last: bool = False) -> np.ndarray:
        assert self._soxr is not None
        ready = self._soxr.resample_chunk(samples, last=last)
        skipped = min(self._skip, len(ready))
        self._skip -= skipped
        return ready[skipped:]
