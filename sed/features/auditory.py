"""Causal post-processing of the auditory filter bank: running gain control and trailing windows."""

import numpy as np

from sed.features.auditory_units import HOP_LENGTH, SAMPLE_RATE
from sed.features.filterbank import AMS_SIZE, DECIMATION, RATEMAP_BANDS, STATE_SIZE, apply_filter_bank
from sed.features.levels import OFFSET, WEIGHT, average_channels, compress, control_gain

_AMS_HOPS = 13  # the whole number of hops nearest to the thesis' 128 ms
_DC_RATE = 2 * np.pi * 5 / SAMPLE_RATE
_GAIN_FLOOR = 1e-5  # below the step of 16-bit audio, there is nothing to amplify
# About 80 dB under the running level, so that digital silence equals any other low level.
_FLOORS = np.repeat(np.array([1e-10, 1e-6], np.float32), [RATEMAP_BANDS, AMS_SIZE])


class AuditoryExtractor:
    """Computes the ratemap and the amplitude modulation spectrogram (AMS), averaged over channels."""

    def __init__(self, channels: int) -> None:
        self.state: dict[str, np.ndarray] = {
            "pending": np.zeros((0, channels), np.float32),
            "gain": np.zeros((3, channels)),
            "filters": np.zeros((channels, STATE_SIZE), np.float32),
            "rising": np.zeros((channels, 1, RATEMAP_BANDS), np.float32),
            "sums": np.zeros((channels, _AMS_HOPS - 1, AMS_SIZE), np.float32),
        }

    def push(self, samples: np.ndarray) -> np.ndarray:
        state = self.state
        samples = np.concatenate([state["pending"], samples])
        hops = len(samples) // HOP_LENGTH
        state["pending"] = samples[hops * HOP_LENGTH :]
        if not hops:
            return self.flush()
        first = not state["gain"][WEIGHT, 0]
        if first:
            state["gain"][OFFSET] = samples[:HOP_LENGTH].mean(axis=0)
        levelled, powers = control_gain(samples, state["gain"], _DC_RATE, _GAIN_FLOOR)
        halves, sums = apply_filter_bank(levelled, state["filters"], pool=HOP_LENGTH // DECIMATION)
        rising = np.concatenate([state["rising"], halves[:, :, 0]], axis=1)
        sums = np.concatenate([state["sums"], sums], axis=1)
        state["rising"], state["sums"] = rising[:, hops:], sums[:, hops:]
        ams = sums[:, :hops].copy()
        for lag in range(1, _AMS_HOPS):
            ams += sums[:, lag : lag + hops]
        ams *= DECIMATION / (HOP_LENGTH * _AMS_HOPS)
        features = np.concatenate([rising[:, :hops] + halves[:, :, 1], ams], axis=2)
        features += _FLOORS
        return average_channels(compress(features), powers)[int(first) :]

    def flush(self) -> np.ndarray:
        return np.zeros((0, RATEMAP_BANDS + AMS_SIZE), np.float32)
