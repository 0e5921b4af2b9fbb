import copy

import pytest
import torch

from sed.training.optimizers import CumulativeL1, Muon, orthogonalize_matrix


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalization_keeps_singular_vectors_and_equalizes_singular_values(shape):
    u, _, vt = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    core = u.T @ orthogonalize_matrix(u * torch.logspace(-1, 1, 8) @ vt) @ vt.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25


def test_muon_matches_torch_on_a_flattened_kernel():
    kernel = torch.randn(6, 2, 3, 3)
    matrix, initial = kernel.flatten(1).clone(), kernel.flatten(1).clone()
    optimizer = Muon([kernel], 0.1, 0.05, torch.float32)
    reference = torch.optim.Muon([matrix], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        optimizer.step()
        reference.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (matrix - initial).norm()  # the reference uses bfloat16


def test_cumulative_l1_zeroes_irrelevant_weights_and_resumes_exactly():
    inputs, weights = torch.randn(300, 32, 10), torch.zeros(10, requires_grad=True)
    targets = 2 * inputs[..., 0] - inputs[..., 1] + 0.3 * torch.randn(300, 32)

    def fit(resume):
        weights.data.zero_()
        adam, penalty = torch.optim.Adam([weights], 0.03), CumulativeL1([weights], 0.03, 0.1)
        for x, y in zip(inputs, targets, strict=True):
            adam.zero_grad()
            (x @ weights - y).square().mean().backward()
            adam.step()
            if resume:
                state, penalty = copy.deepcopy(penalty.state_dict()), CumulativeL1([weights], 0.03, 0.1)
                penalty.load_state_dict(state)
            penalty.step()
        return weights.tolist()

    fitted = fit(resume=False)
    assert fitted[:2] == pytest.approx([1.95, -0.95], abs=0.06) and fitted[2:].count(0) >= 6
    assert fit(resume=True) == fitted
