"""Other ways to run the same networks, each as its speed over plain torch's.

It needs a C++ compiler, and tries ONNX Runtime too if that and onnx are installed.
"""

import io
import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from benchmarks.steps import RECIPE, bare_step, make_learner
from benchmarks.timing import compare, timed
from fundusgraph.models.mvgfdr import MVGFDR
from fundusgraph.segmentation.networks import UNet
from fundusgraph.study.specs import SegmenterMethod
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware, set_up_hardware

LESION_SIZE = 1024


def against(name: str, plain: Callable[[], object], other: Callable[[], object]) -> dict:
    """Compare `other` with `plain`. The first call is timed apart, as it compiles."""
    first_call = timed(other)
    return {"first_call": first_call, **asdict(compare(name, plain, other, rounds=8, warm_up=2))}


def compiled_training(hardware: Hardware) -> dict:
    """Time torch.compile at its best, with one batch shape, which view dropout would end."""
    plain, compiled = (make_learner(MVGFDR, hardware) for _ in range(2))
    compiled.model.compile()
    return against("compiled_training", bare_step(plain), bare_step(compiled))


def onnx_session(network: nn.Module, picture: Tensor) -> Callable[[], object]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    torch.onnx.export(network, (picture,), file := io.BytesIO(), input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise slow torch's turn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    inputs = {"x": picture.contiguous().numpy()}
    return lambda: session.run(None, inputs)


@torch.no_grad()
def frozen_segmenter(hardware: Hardware) -> dict[str, dict]:
    network = UNet("lesions", SegmenterMethod(), RECIPE.backbone, LESION_SIZE)
    network = hardware.place(network).requires_grad_(False).eval()
    picture = torch.rand(1, LESION_SIZE, LESION_SIZE, 3).permute(0, 3, 1, 2)
    folded, compiled = hardware.place(fold_norms(network)), torch.compile(deepcopy(network))
    others = {"folded": lambda: folded(picture), "compiled": lambda: compiled(picture)}
    if find_spec("onnxruntime") and find_spec("onnx"):
        others["onnx_runtime"] = onnx_session(network, picture)
    with torch._inductor.config.patch(freezing=True):
        return {
            name: against(name, lambda: network(picture), other) for name, other in others.items()
        }


if __name__ == "__main__":
    cpu = set_up_hardware("cpu", "float32")
    measured = {"training": compiled_training(cpu), "segmenter": frozen_segmenter(cpu)}
    print(json.dumps({**measured, "hardware": cpu.describe()}, indent=1))
