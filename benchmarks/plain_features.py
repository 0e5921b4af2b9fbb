"""The baseline: the thesis' 160 features in plain SciPy, one filter at a time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import PchipInterpolator
from scipy.signal import butter, lfilter

from sed.features.filterbank import compute_center_frequencies

RATE = 16000


def _envelopes(ears: np.ndarray, bands: int) -> np.ndarray:
    outputs = []
    for centre in compute_center_frequencies(bands):
        radius = np.exp(-2 * np.pi * 1.018 * (24.7 + 0.108 * centre) / RATE)
        denominator = np.poly([radius * np.exp(-2j * np.pi * centre / RATE)] * 4)
        outputs.append(np.maximum(2 * lfilter([(1 - radius) ** 4], denominator, ears).real, 0))
    return np.stack(outputs, axis=1)


def plain_features(samples: np.ndarray) -> np.ndarray:
    """(frames, 160) of 16 kHz (samples, 2)."""
    ears, decay = samples.T.astype(float), np.exp(-1 / (4 * RATE))
    start = decay * np.mean(ears[:, :RATE] ** 2, axis=1, keepdims=True)
    ears = ears / (np.sqrt(lfilter([1 - decay], [1, -decay], ears**2, zi=start)[0].max(axis=0)) + 1e-8)

    decay = np.exp(-1 / (0.008 * RATE))
    smooth = lfilter([1 - decay], [1, -decay], _envelopes(ears, 32))
    ratemap = (sliding_window_view(smooth**2, 320, axis=2)[:, :, ::160] @ (np.hanning(320) ** 2 / 320)) ** 0.1
    ratemap = np.array([ear * 0.5 / np.median(ear[ear > 0.01]) for ear in ratemap])

    slow, edges = _envelopes(ears, 16)[:, :, ::4], 1.25**0.5 + np.array([-0.5, 0.5])
    filters = [butter(1, 2, fs=4000), *(butter(1, 2**power * edges, "bandpass", fs=4000) for power in range(2, 9))]
    outputs = (np.abs(lfilter(*coefficients, slow)) for coefficients in filters)
    ams = np.hstack([sliding_window_view(output, 512, axis=2)[:, :, ::128].mean(axis=3) for output in outputs])
    times = np.minimum(np.arange(ratemap.shape[2]), 16 * (ams.shape[2] - 1) // 5) / 100
    ams = np.maximum(PchipInterpolator(0.032 * np.arange(ams.shape[2]), ams, axis=2)(times), 0) ** 0.1
    return np.hstack([ratemap, ams]).mean(axis=0).T
