import pytest
import torch

from sed.features.spectra import RANGE_DB
from sed.tasks.classification.augmentation import MAX_STRETCH, augment_spectrograms
from sed.training.loop import sample_band_mask


@pytest.fixture
def augmented():
    """Class 0 is a steady tone in band 10 of 60, and class 1 one in band 25. They alternate in the batch."""
    torch.manual_seed(0)
    x, targets = torch.full((400, round(40 * MAX_STRETCH), 60), -80.0), torch.eye(2).repeat(200, 1)
    x[0::2, :, 8:13] = x[1::2, :, 23:28] = 0
    return augment_spectrograms(x, targets, 40)


def test_shape_and_range(augmented):
    x, targets = augmented
    assert x.shape == (400, 40, 60) and x.min() >= -RANGE_DB - 1e-3 and x.max() < 12
    torch.testing.assert_close(targets.sum(dim=1), torch.ones(400))


def test_mixup_targets_follow_the_amplitudes(augmented):
    x, targets = (values[0::2] for values in augmented)
    is_mixed = targets[:, 1] > 0
    assert is_mixed.float().mean() == pytest.approx(0.6, abs=0.1) and (targets[:, 0] >= 0.5).all()
    level_difference = x[:, :, 6:15].amax(dim=(1, 2)) - x[:, :, 21:30].amax(dim=(1, 2))
    is_audible = targets[:, 1] > 0.1
    error = (level_difference - 20 * (targets[:, 0] / targets[:, 1]).log10())[is_audible]
    assert error.mean().abs() < 1.5 and level_difference[~is_mixed].min() > 15


def test_frequency_shift_is_small(augmented):
    x, targets = augmented
    peak_bands = x[targets[:, 0] == 1].mean(dim=1).argmax(dim=1)
    assert peak_bands.min() >= 6 and peak_bands.max() <= 14 and len(peak_bands.unique()) > 4


@pytest.mark.parametrize("axis", [1, 2])
def test_band_mask_is_contiguous_and_bounded(axis):
    torch.manual_seed(0)
    mask = sample_band_mask(torch.zeros(200, 50, 50), 0.2, axis)
    assert mask.shape[axis] == 50 and mask.shape[3 - axis] == 1
    rows = mask.flatten(1).int()
    assert 8 <= rows.sum(dim=1).max() <= 10 and rows.diff(dim=1).abs().sum(dim=1).max() <= 2
