"""Time and frequency warping, random EQ, mixup and additive noise for log-mel spectrograms."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from sed.features.spectra import RANGE_DB

MAX_STRETCH = 1.25  # the largest factor by which time is stretched or compressed
_MAX_SHIFT = 0.06  # of half the frequency axis
_MAX_GAIN_DB, _MAX_EQ_DB = 6, 5
_NOISE_PROBABILITY, _LOW_PASS_PROBABILITY, _MIXUP_PROBABILITY = 0.3, 0.12, 0.6
_NEPERS_PER_DB = math.log(10) / 10


def _sample_uniform(x: Tensor, low: float, high: float, size: int = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(x), 1, size, device=x.device)


def _sample_eq_curve(x: Tensor, max_db: float, knot_count: int) -> Tensor:
    return interpolate(_sample_uniform(x, -max_db, max_db, knot_count), x.shape[2], mode="linear", align_corners=True)


def _warp_spectrograms(x: Tensor, frame_count: int) -> Tensor:
    transform = torch.zeros(len(x), 2, 3, device=x.device)
    transform[:, 0, 0], transform[:, 0, 2] = 1, _sample_uniform(x, -_MAX_SHIFT, _MAX_SHIFT).flatten()
    transform[:, 1, 1] = frame_count / x.shape[1] * MAX_STRETCH ** _sample_uniform(x, -1, 1).flatten()
    grid = affine_grid(transform, [len(x), 1, frame_count, x.shape[2]], align_corners=False)
    return grid_sample(x[:, None], grid, padding_mode="border", align_corners=False)[:, 0]


def augment_spectrograms(x: Tensor, targets: Tensor, frame_count: int) -> tuple[Tensor, Tensor]:
    """Augment a batch, using torch's global random state.

    Args:
        x: (segments, `MAX_STRETCH * frame_count`, bands) in dB.
        targets: (segments, classes) probabilities.
        frame_count: The length of the result.

    Returns:
        (segments, `frame_count`, bands) in dB, and targets that are mixed in proportion to the amplitudes.
    """
    x = _warp_spectrograms(x, frame_count) + _sample_eq_curve(x, _MAX_EQ_DB, 5)
    x = x + _sample_uniform(x, -_MAX_GAIN_DB, _MAX_GAIN_DB)
    weight = torch.where(_sample_uniform(x, 0, 1) < _MIXUP_PROBABILITY, _sample_uniform(x, 0.5, 1), 1)
    powers = torch.exp(x * _NEPERS_PER_DB)
    powers = (weight**2 * powers + (1 - weight) ** 2 * powers.roll(1, 0)) / (weight**2 + (1 - weight) ** 2)
    targets = weight[:, 0] * targets + (1 - weight[:, 0]) * targets.roll(1, 0)
    noise_floor = torch.exp((_sample_uniform(x, -75, -35) + _sample_eq_curve(x, 12, 3)) * _NEPERS_PER_DB)
    powers += noise_floor * (_sample_uniform(x, 0, 1) < _NOISE_PROBABILITY) * (0.3 + torch.rand_like(x) * 1.4)
    cutoff = torch.where(_sample_uniform(x, 0, 1) < _LOW_PASS_PROBABILITY, _sample_uniform(x, 0.55, 1), 1)
    powers *= torch.arange(x.shape[2], device=x.device) < cutoff * x.shape[2]
    return powers.clamp(min=10 ** (-RANGE_DB / 10)).log() / _NEPERS_PER_DB, targets
