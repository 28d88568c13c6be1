import numpy as np
import pytest
import torch
from torch import nn

from boundfor.models.layers import SummedEmbedding, WaveGRU
from boundfor.models.muon import Muon
from boundfor.models.ragged import Waves, firsts


def test_the_hand_written_gru_has_the_outputs_and_gradients_of_torchs():
    torch.manual_seed(0)
    ours = WaveGRU(3, 5)
    theirs = nn.GRU(3, 5)
    lengths = np.array([2, 7, 1, 7, 4])
    weights = (ours.input.weight, ours.recurrent.weight, ours.input.bias, torch.zeros(15))
    theirs.load_state_dict(dict(zip(theirs.state_dict(), weights, strict=True)))
    x = torch.randn(21, 3, requires_grad=True)
    before = torch.randn(5, 5)
    waves = Waves(lengths)
    items = firsts(lengths)[waves.row] + waves.step

    got = ours(x[items], waves.sizes, before[waves.order])
    want = torch.cat([theirs(row, h[None])[0] for row, h in zip(x.split(lengths.tolist()), before, strict=True)])[items]
    torch.testing.assert_close(got, want)
    pull = torch.randn_like(got)
    torch.testing.assert_close(
        torch.autograd.grad(got, [x, *weights[:3]], pull),
        torch.autograd.grad(want, [x, theirs.weight_ih_l0, theirs.weight_hh_l0, theirs.bias_ih_l0], pull),
    )


def test_summed_embeddings_have_the_gradient_of_a_plain_lookup():
    torch.manual_seed(0)
    table = SummedEmbedding(6, 4)
    rows = torch.randint(6, (9, 3))
    pull = torch.randn(9, 4)
    got = table(rows)
    want = table.weight[rows].sum(1)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(out, table.weight, pull) for out in (got, want)))


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_muon_steps_as_torchs_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = Muon([ours], 0.1, 0.2), torch.optim.Muon([theirs], 0.1, 0.2, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
