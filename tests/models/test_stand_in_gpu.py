"""The counter of transfers, on calls whose behaviour on a GPU is known."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.stand_in_gpu import BLOCKING_UPLOAD, GPU, QUEUED_UPLOAD, READ, StandInGpu, on_gpu


def assigned(tensor, index, value):
    tensor[index] = value


# Each takes the floats x = [1, 2, 0] and the indices i = [2, 0, 0].
READS = {
    "item": lambda x, i: x[0].item(),
    "bool": lambda x, i: bool(x.any()),
    "int": lambda x, i: int(i.max()),
    "float": lambda x, i: float(x.sum()),
    "format": lambda x, i: f"{x[0]:.1f}",
    "a slice's end": lambda x, i: x[: i[0]],
    "a size": lambda x, i: torch.arange(i[0]),
    "tolist": lambda x, i: x.tolist(),
    "cpu": lambda x, i: x.cpu().numpy(),
    "to": lambda x, i: x.to("cpu", torch.float64),
    "copy_": lambda x, i: torch.empty(3).copy_(x),
    "a list of scalars": lambda x, i: torch.tensor([x[0]]),
    "equal": lambda x, i: torch.equal(x, x),
    "nonzero": lambda x, i: x.nonzero(),
    "where": lambda x, i: torch.where(x > 0),
    "a mask": lambda x, i: x[x > 0],
    "writing by a mask": lambda x, i: assigned(x, x > 0, x[:2].clone()),
    "masked_select": lambda x, i: x.masked_select(x > 0),
    "unique": lambda x, i: i.unique(),
    "unique_consecutive": lambda x, i: i.unique_consecutive(),
    "bincount": lambda x, i: i.bincount(),
    "repeat_interleave": lambda x, i: x.repeat_interleave(i),
    "one_hot": lambda x, i: functional.one_hot(i),
    "inv": lambda x, i: torch.linalg.inv((x + 1).diag()),
    "made there": lambda x, i: torch.ones(2, device=x.device).tolist(),
    "made alike": lambda x, i: x.new_zeros(2).tolist(),
}
UPLOADS = {
    "to": lambda x, i: torch.ones(3).to(x.device),
    "to another's place": lambda x, i: torch.ones(3).to(x),
    "copy_": lambda x, i: x.copy_(torch.ones(3)),
    "tensor": lambda x, i: torch.tensor([1, 2], device=x.device),
    "as_tensor": lambda x, i: torch.as_tensor(np.ones(2, np.float32), device=x.device),
    "new_tensor": lambda x, i: x.new_tensor([1, 2]),
    "a list of indices": lambda x, i: x[[0, 1]],
    "the host's indices": lambda x, i: x[torch.arange(2)],
    "a number at indices": lambda x, i: assigned(x, i, 1.0),
}
FREE = {
    "arithmetic": lambda x, i: (x * torch.tensor(2.0) + 1).where(x > 0, 0).sum(),
    "shapes": lambda x, i: (len(x), x.shape, x.numel()),
    "indices": lambda x, i: x[i],
    "to its own place": lambda x, i: x.to(x.device, torch.float16),
    "a number in a slice": lambda x, i: assigned(x, slice(2), 1.0),
    "repeat_interleave": lambda x, i: (
        x.repeat_interleave(2),
        x.repeat_interleave(i, output_size=2),
    ),
    "one_hot": lambda x, i: functional.one_hot(i, 3),
    "sort": lambda x, i: x.argsort(stable=True),
}


def kinds(call, device=GPU):
    with StandInGpu() as gpu:
        x, i = torch.tensor([1.0, 2, 0]).to(device), torch.tensor([2, 0, 0]).to(device)
        gpu.clear()
        call(x, i)
    return [transfer.kind for transfer in gpu.transfers]


@pytest.mark.parametrize(
    ("calls", "expected"), [(READS, [READ]), (UPLOADS, [BLOCKING_UPLOAD]), (FREE, [])]
)
def test_each_call_is_counted_on_the_device_and_none_on_the_host(calls, expected):
    assert {name: kinds(call) for name, call in calls.items()} == dict.fromkeys(calls, expected)
    assert [name for name, call in calls.items() if kinds(call, "cpu")] == []


def test_an_upload_that_does_not_block_is_a_transfer_but_no_wait():
    with StandInGpu() as gpu:
        torch.ones(2).to(GPU, non_blocking=True)
    assert [transfer.kind for transfer in gpu.transfers] == [QUEUED_UPLOAD]
    assert gpu.waits == []


def test_a_mask_is_read_again_in_the_backward_pass():
    assert kinds(lambda x, i: x.requires_grad_()[x > 0].sum().backward()) == [READ, READ]


def test_a_module_moves_with_its_gradients_and_its_optimisers_state():
    with StandInGpu() as gpu:
        layer = torch.nn.Linear(2, 1).to(GPU)
        optimiser = torch.optim.Adam(layer.parameters(), fused=True)
        layer(torch.ones(2, device=GPU)).backward()
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 1)
        optimiser.step()
    assert all(
        map(on_gpu, [layer.weight, layer.weight.grad, *optimiser.state[layer.bias].values()])
    )
    assert [transfer.kind for transfer in gpu.transfers] == [BLOCKING_UPLOAD] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: x + torch.ones(3), "both on the device and on the host"),
        (lambda x, i: torch.ones(3)[i], "both on the device and on the host"),
        (lambda x, i: x.numpy(), "cannot be an array"),
        (lambda x, i: x.double(), "float64"),
        (lambda x, i: torch.from_numpy(np.ones(2)).to(x.device), "float64"),
    ],
)
def test_what_a_device_refuses_is_refused(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        kinds(call)
