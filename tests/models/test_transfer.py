"""Uploads in one transfer, and a batch's copy on the host."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import torch
from hypothesis import given
from hypothesis import strategies as st

from fundusgraph.models.base import HostCopy
from fundusgraph.models.paragraph.graph import Views
from fundusgraph.models.transfer import HOST, StagedUpload, upload
from fundusgraph.models.views import PresentViews
from tests.networks import batch_with
from tests.scenes import random_scene
from tests.stand_in_gpu import GPU, QUEUED_UPLOAD, READ, StandInGpu, on_gpu

TYPES = st.sampled_from([torch.bool, torch.uint8, torch.float16, torch.float32, torch.int64])
SHAPES = st.lists(st.integers(0, 7), max_size=3)


@given(st.lists(st.tuples(TYPES, SHAPES), min_size=1, max_size=5))
def test_tensors_of_any_type_shape_and_strides_arrive_whole_in_one_transfer(kinds):
    generator = torch.Generator().manual_seed(0)
    tensors = tuple(
        torch.randint(3, [*shape, 2], generator=generator).to(dtype)[..., 1]
        for dtype, shape in kinds
    )
    with StandInGpu() as gpu:
        sent = upload(tensors, GPU)
    assert [transfer.kind for transfer in gpu.transfers] == [QUEUED_UPLOAD]
    assert all(map(on_gpu, sent))
    torch.testing.assert_close(sent, tensors, rtol=0, atol=0)


def test_the_structure_is_kept_and_for_the_cpu_nothing_is_copied():
    views = Views(torch.ones(2).bool(), torch.zeros(2))
    sent, number, host = upload((views, 0.5, HostCopy(views.present)), HOST)
    assert (number, host.findings) == (0.5, None)
    assert sent.present is host.present is views.present


def test_the_buffer_for_cuda_is_pinned_on_its_own_gpu(monkeypatch):
    device, entered = torch.device("cuda:1"), Mock(return_value=nullcontext())
    empty = Mock(return_value=torch.empty(256, dtype=torch.uint8))
    monkeypatch.setattr(torch.cuda, "device", entered)
    monkeypatch.setattr(torch, "empty", empty)
    StagedUpload(torch.ones(3), device)
    entered.assert_called_once_with(device)
    empty.assert_called_once_with(256, dtype=torch.uint8, pin_memory=True)


def test_the_hosts_copy_follows_a_slice_and_does_not_outlive_a_replacement():
    eyes = batch_with([random_scene(count) for count in range(4)], views=2, size=4)
    eyes.present[1, 0] = False
    with StandInGpu() as gpu:
        sent = upload(eyes, GPU).with_host(eyes.host)
        gpu.clear()
        second = sent[1:]
        assert second.host.present.tolist() == [[False, True]]
        assert second.host.findings.lesions.present.sum(dim=2).tolist() == [[2, 3]]
        assert len(PresentViews.of(second).pack(second.images)) == 1
        assert gpu.transfers == []
        changed = replace(second, present=~second.present, findings=None)
        assert changed.host.present.tolist() == changed.host.present.tolist() == [[True, False]]
        assert [transfer.kind for transfer in gpu.transfers] == [READ]
