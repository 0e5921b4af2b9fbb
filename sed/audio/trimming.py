"""Loading a whole clip for classification."""

from collections.abc import Iterable

import numpy as np

from sed.audio.reading import DecodeLimit
from sed.audio.resampling import Resampler
from sed.errors import SedError

CLIP_LIMIT = DecodeLimit(1800, 1800 * 96_000 * 2, "30 minutes for a clip, at up to 96 kHz in stereo")
_SILENCE_LEVEL = 1e-4  # relative to the peak; a lossy codec's noise in digital silence is below it


def load_trimmed_clip(blocks: Iterable[np.ndarray], rate: int, channels: int, target: int) -> np.ndarray:
    """Return float32 (samples, channels) at `target` Hz with a peak of 1, no silence at the ends and no DC offset.

    Raises:
        SedError: If the clip is silent.
    """
    resampler = Resampler(rate, channels, target)
    parts = [part.T for part in (*map(resampler.push, blocks), resampler.flush())]
    samples = np.concatenate(parts, axis=1, out=np.empty((channels, sum(part.shape[1] for part in parts)), np.float32))
    del parts
    if not samples.size or not (peak_to_peak := np.ptp(samples, axis=1).max()) > 1e-9:
        raise SedError("is silent")
    # Silence is found in the first difference, which a DC offset does not affect.
    differences = np.zeros_like(samples[0, 1:])
    for difference in map(np.diff, samples):
        np.maximum(differences, np.abs(difference, out=difference), out=differences)
    is_active = differences >= min(_SILENCE_LEVEL * peak_to_peak / 2, differences.max())
    samples = samples[:, is_active.argmax() : len(is_active) - is_active[::-1].argmax() + 1]
    samples -= samples.mean(axis=1, keepdims=True)
    samples /= max(samples.max(), -samples.min())
    return samples.T
