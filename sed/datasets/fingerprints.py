"""Fingerprints of audio that survive a change of gain and the requantization that follows it."""

import numpy as np

from sed.files import compute_digest

_BLOCK_LENGTH = 128
_FINGERPRINT_COUNT = 4
_BLOCKS_PER_LEVEL = 4
# Relative to the peak. Loud blocks distinguish sounds on one background, and quiet blocks the reverse.
_LEVELS = (0.1, 1e-4)


def compute_fingerprints(samples: np.ndarray) -> tuple[str, ...]:
    """Return up to four digests of the length, the energy centroid and the peak positions in sampled blocks.

    Each digest samples different blocks, so rounding noise that moves a peak rarely changes all of them.

    Args:
        samples: Float32 (samples,) without DC offset, not silent.
    """
    block_count = (len(samples) - 1) // _BLOCK_LENGTH
    if block_count < _FINGERPRINT_COUNT * _BLOCKS_PER_LEVEL:
        return ()
    blocks = samples[: block_count * _BLOCK_LENGTH].reshape(block_count, -1)
    energy = np.einsum("bs,bs->b", blocks, blocks, dtype=np.float64)
    if not energy.any():
        return ()
    centroid = round(1000 * float(np.average(np.linspace(0, 1, block_count), weights=energy)))
    slopes = np.diff(samples[: blocks.size + 1]).reshape(block_count, -1)
    peaks = np.abs(slopes, out=slopes).max(axis=1)
    # Multiplicative hashing gives a fixed order that spreads over the whole signal.
    order = np.argsort(np.arange(1, block_count + 1, dtype=np.uint32) * np.uint32(2654435761))
    fingerprints = []
    for subset in range(_FINGERPRINT_COUNT):
        candidates = order[order % _FINGERPRINT_COUNT == subset]
        loud, audible = (candidates[peaks[candidates] > level * peaks.max()] for level in _LEVELS)
        selected = np.union1d(loud[:_BLOCKS_PER_LEVEL], audible[-_BLOCKS_PER_LEVEL:])
        if len(loud) and len(selected) > _BLOCKS_PER_LEVEL:
            positions = selected * _BLOCK_LENGTH + slopes[selected].argmax(axis=1)
            fingerprints.append(compute_digest(len(samples), centroid, positions.tolist()))
    return tuple(fingerprints)
