import numpy as np
import pytest

import rankedrange as rr

torch = pytest.importorskip("torch", reason="PyTorch, an optional extra, is not installed")
from rankedrange.torch import AoRRLoss, TKMLLoss  # noqa: E402

rng = np.random.default_rng(0)
LOSSES, SCORES, Y = rng.random(20), rng.normal(size=(12, 5)), rng.random((12, 5)) < 0.4
Y[0], Y[1] = False, True


@pytest.mark.parametrize(("k", "m"), [(1.0, 0), (1, 0), (12, 3), (0.7, 0.1), (0.5, 2)])
def test_aorr_matches_numpy_and_passes_gradcheck(k, m):
    losses = torch.tensor(LOSSES, requires_grad=True)
    assert AoRRLoss(k, m)(losses).item() == pytest.approx(rr.aorr(LOSSES, k, m))
    assert torch.autograd.gradcheck(AoRRLoss(k, m), losses)


@pytest.mark.parametrize("labels", [Y, Y.astype(np.float32), rng.integers(5, size=12)])
@pytest.mark.parametrize("k", [1, 3])
def test_tkml_matches_numpy_and_passes_gradcheck(k, labels):
    scores, expected = torch.tensor(SCORES, requires_grad=True), rr.tkml_loss(labels, SCORES, k)
    for reduction, value in (("none", expected), ("mean", expected.mean()), ("sum", expected.sum())):
        np.testing.assert_allclose(TKMLLoss(k, reduction)(scores, torch.tensor(labels)).detach(), value)
    assert torch.autograd.gradcheck(lambda f: TKMLLoss(k)(f, torch.tensor(labels)), scores)


def test_shares_adapt_to_any_batch_and_counts_say_so():
    for n in range(1, 8):
        assert 1 <= AoRRLoss(0.3, 0.25)(torch.arange(1.0, n + 1)) <= n
    assert AoRRLoss(1.0, 0.9)(torch.tensor([4.0])) == 4
    with pytest.raises(ValueError, match="batch of 3 rows.*shares"):
        AoRRLoss(5, 1)(torch.ones(3))


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_device_and_dtype_are_kept(dtype, device):
    scores = torch.ones(12, 5, dtype=dtype, device=device)
    for value in (AoRRLoss(0.5, 0.1)(scores[:, 0]), TKMLLoss(2)(scores, torch.tensor(Y))):
        assert (value.dtype, value.device.type, value.shape) == (dtype, device, ())


def test_ties_get_a_valid_subgradient():
    losses = torch.tensor([9.0, 2, 2, 2, 2, 0], requires_grad=True)
    AoRRLoss(4, 2)(losses).backward()
    assert losses.grad[[0, 5]].tolist() == [0, 0] and losses.grad.sum() == 1
    assert losses.grad.min() >= 0 and losses.grad.max() <= 0.5
    scores = torch.tensor([[1.0, 1, 1, 0, 0]], requires_grad=True)
    TKMLLoss(1)(scores, torch.tensor([[0, 0, 0, 1, 1]])).backward()
    assert scores.grad[0, :3].sum() == 1 and scores.grad[0, 3:].sum() == -1


def test_nan_is_not_trimmed_away_but_infinity_is():
    assert AoRRLoss(1.0, 1)(torch.tensor([np.nan, 1, 2])).isnan()
    assert AoRRLoss(1.0, 1)(torch.tensor([np.inf, 1, 2])) == 1.5
    assert TKMLLoss(1)(torch.tensor([[np.nan, 1, 2]]), torch.tensor([1])).isnan()


def test_bad_input():
    for call, message in [
        (lambda: AoRRLoss(0.2, 0.5), "m=0.5"),
        (lambda: AoRRLoss()(torch.ones(())), "reduction='none'"),
        (lambda: TKMLLoss(1, "max"), "reduction='max'"),
        (lambda: TKMLLoss(3)(torch.ones(2, 3), torch.tensor([0, 1])), "k=3"),
        (lambda: TKMLLoss(1)(torch.ones(2, 3), torch.tensor([0, 3])), "Y holds 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
