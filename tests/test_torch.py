import numpy as np
import pandas as pd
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


@pytest.mark.parametrize("k", [1, 3])
def test_the_smooth_loss_matches_the_solvers(k):
    scores = torch.tensor(SCORES, requires_grad=True)
    expected = rr.TKMLProblem(SCORES, Y, k, loss="smooth").losses(np.eye(5))
    np.testing.assert_allclose(TKMLLoss(k, "none", loss="smooth")(scores, Y).detach(), expected, atol=1e-12)
    assert torch.autograd.gradcheck(lambda f: TKMLLoss(k, loss="smooth")(f, Y), scores)


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
@pytest.mark.parametrize("labels", [Y.astype(int), np.arange(12) % 5], ids=["matrix", "indices"])
def test_padding_changes_neither_the_loss_nor_its_gradient(loss, labels):
    padded = labels.copy()
    scores = torch.tensor(np.r_[SCORES[:7], np.full((5, 5), np.nan)], requires_grad=True)
    padded[7:], function = -100, TKMLLoss(2, loss=loss)
    values = function(scores, padded), function(scores[:7], labels[:7])
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(value, scores)[0] for value in values))
    assert function(scores[7:], padded[7:]) == 0


@pytest.mark.parametrize(("k", "m"), [(1.0, 0.2), (0.5, 1), (3, 1)])
def test_a_mask_and_weights_are_dropped_and_repeated_rows(k, m):
    losses, weights = torch.tensor(LOSSES, requires_grad=True), np.arange(20) % 4
    assert AoRRLoss(k, m)(losses, sample_weight=weights).item() == pytest.approx(
        rr.aorr(LOSSES.repeat(weights), k, m)
    )
    padded = torch.cat([losses, torch.full((113,), np.nan)])
    assert AoRRLoss(k, m)(padded, ~padded.isnan()).item() == pytest.approx(rr.aorr(LOSSES, k, m))
    assert torch.autograd.gradcheck(lambda s: AoRRLoss(k, m)(s, weights != 1, weights / 3), losses)
    expected = rr.AoRRProblem(
        LOSSES[:, None], 0 * LOSSES, k, m, "absolute", 0, sample_weight=weights / 3
    ).objective([1.0])
    assert AoRRLoss(k, m)(losses, sample_weight=weights / 3).item() == pytest.approx(expected)
    assert AoRRLoss(k, m)(losses, np.zeros(20, dtype=bool)) == 0
    with pytest.raises(ValueError, match="sample_weight holds -1"):
        AoRRLoss(k, m)(losses, sample_weight=weights - 1)


def test_half_precision_is_summed_in_single():
    losses = torch.full((5000,), 100.0).half()
    scores = torch.eye(3).repeat(30_000, 1).bfloat16()
    labels = torch.zeros(90_000, dtype=int)
    assert AoRRLoss(1.0, 0.1)(losses) == 100
    with torch.autocast("cpu", torch.bfloat16):
        values = AoRRLoss()(losses), TKMLLoss(1, "sum")(scores, labels)
    assert [(value.dtype, round(value.item())) for value in values] == [
        (torch.float32, 100),
        (torch.float32, 60_000),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "smooth"])
def test_both_compile_as_one_graph(loss):
    rows, trimmed = TKMLLoss(2, "none", loss=loss), AoRRLoss(0.9, 0.2)

    def total(scores, labels):
        return trimmed(rows(scores, labels), labels >= 0) + trimmed(scores[:, 0])

    compiled = torch.compile(total, fullgraph=True, backend="aot_eager")
    for n in (12, 9):
        scores = torch.tensor(SCORES[:n], requires_grad=True)
        labels = torch.tensor([-100, *range(5), *range(5), 0][:n])
        values = compiled(scores, labels), total(scores, labels)
        torch.testing.assert_close(*values)
        torch.testing.assert_close(*(torch.autograd.grad(value, scores)[0] for value in values))
    assert compiled(scores, labels.clamp(min=7)).isnan()


def test_a_numpy_count_set_later_and_an_empty_batch():
    function = AoRRLoss()
    function.m = np.int64(2)
    assert function(torch.tensor(LOSSES)).item() == pytest.approx(rr.aorr(LOSSES, 1.0, 2))
    assert TKMLLoss(1, "sum")(torch.ones(0, 3), torch.zeros(0, dtype=int)) == 0


def test_a_spectrum_survives_deferred_initialisation():
    spectrum, losses = rr.Spectrum.extremile(2), torch.tensor(LOSSES)
    with torch.device("meta"):
        model = torch.nn.Sequential(AoRRLoss(1.0, 2, spectrum=spectrum))
    value = model.to("meta").to_empty(device="cpu").half()(losses)
    assert (
        value.item() == pytest.approx(rr.aorr(LOSSES, 1.0, 2, spectrum=spectrum)) and not model.state_dict()
    )


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
def test_a_score_of_minus_infinity_acts_as_a_very_low_one(loss):
    ruled_out = ~Y & (np.random.default_rng(1).random(Y.shape) < 0.7)
    scores = [torch.tensor(np.where(ruled_out, low, SCORES), requires_grad=True) for low in (-np.inf, -1e3)]
    values = [TKMLLoss(2, loss=loss)(each, Y) for each in scores]
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*map(torch.autograd.grad, values, scores))


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
def test_vmap_gives_what_a_loop_gives(loss):
    def total(scores, labels, weights):
        return AoRRLoss(1.0, 1)(TKMLLoss(2, "none", loss=loss)(scores, labels), weights > 0, weights)

    gradient = torch.func.grad(total)
    batches = torch.tensor(SCORES).view(3, 4, 5), torch.tensor(Y).view(3, 4, 5), torch.arange(12.0).view(3, 4)
    torch.testing.assert_close(
        torch.func.vmap(gradient)(*batches), torch.stack(list(map(gradient, *batches)))
    )


def test_no_float64_goes_to_a_device_that_may_lack_it():
    sent = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if getattr(result, "is_meta", False):
                sent.add(result.dtype)
            return result

    with Watch():
        rows = TKMLLoss(2, "none")(torch.ones(12, 5, device="meta"), pd.DataFrame(1.0 * Y))
        AoRRLoss(1.0, 0.2, spectrum=rr.Spectrum.extremile(2))(rows, np.ones(12), pd.Series(LOSSES[:12]))
    assert torch.float32 in sent and torch.float64 not in sent
