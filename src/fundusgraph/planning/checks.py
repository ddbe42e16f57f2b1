"""The checks of `fundusgraph doctor`. Each returns what it found, or raises an error with a cure.

A check takes the same steps on every device, through the code that a study's jobs run.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fundusgraph.core.errors import TrainingError
from fundusgraph.core.formats import Record
from fundusgraph.planning.phantom_eyes import phantom_eyes
from fundusgraph.planning.phantoms import phantom_examples
from fundusgraph.planning.profiling import build_grader
from fundusgraph.segmentation.learner import SegmenterLearner
from fundusgraph.segmentation.segmenter import Segmenter
from fundusgraph.study.plan import Compute
from fundusgraph.study.specs import RunSpec, SegmenterSpec
from fundusgraph.training.checkpoint import Checkpoint
from fundusgraph.training.drivers import driver_complaint, list_cards
from fundusgraph.training.hardware import Hardware, set_up_hardware
from fundusgraph.training.inference import infer
from fundusgraph.training.loop import Learner, fit
from fundusgraph.training.memory import explain_lack_of_memory
from fundusgraph.training.stages import build_learner

LearnerT = TypeVar("LearnerT", bound=Learner[Any, Any])
Module = TypeVar("Module", bound=nn.Module)
Outputs = list[NDArray[Any]]

CPU = Hardware(torch.device("cpu"), torch.float32)
# In float16 the gradient scaler skips the first steps, until it has halved its scale far enough.
STEPS, BATCH = 6, 2
# The relative difference from the CPU that passes. Prediction is in float32 on every device.
TOLERANCE = 0.01


def describe_gpus() -> Record:
    """The build of torch, and the GPUs as the driver lists them."""
    cards = list_cards()
    return {
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "cards": list(map(asdict, cards)),
        "complaint": None if cards else driver_complaint(),
    }


def check_device(compute: Compute) -> Record:
    """Set up the device as a training job does, and multiply on it in the chosen precision."""
    hardware = set_up(compute)
    with hardware.autocast():
        ones = torch.ones(16, 16, device=hardware.device)
        if (total := (ones @ ones).float().sum().item()) != 16**3:
            raise TrainingError(
                f"A product that is {16**3} comes out as {total}. Set precision=float32, and if "
                "that does not help, use another device."
            )
    return {"kind": hardware.device.type, **hardware.describe()}


@explain_lack_of_memory()
def check_grader(run: RunSpec, folder: Path, compute: Compute) -> Record:
    """Train, resume and predict with a grading model."""
    hardware, eyes = set_up(compute), phantom_eyes(run, STEPS * BATCH)
    recipe = replace(run.recipe, batch_size=BATCH, micro_batch_size=None, epochs=1)
    learner, found = _train_and_resume(
        lambda: build_learner(build_grader(run), recipe, hardware),
        lambda learner: learner.model,
        (eyes, eyes.take(np.arange(5))),
        folder,
    )
    models = learner.model, _copy_on_cpu(learner.model, build_grader(run))
    here, on_cpu = (list(infer(model, eyes, len(eyes))) for model in models)
    return found | compare(here, on_cpu)


@explain_lack_of_memory()
def check_segmenter(spec: SegmenterSpec, folder: Path, compute: Compute) -> Record:
    """Train, resume and predict with a segmenter."""
    recipe = replace(spec.recipe, batch_size=BATCH, micro_batch_size=None, epochs=1)
    spec = replace(spec, recipe=recipe, method=replace(spec.method, samples=STEPS * BATCH))
    hardware, examples = set_up(compute), phantom_examples(spec)
    learner, found = _train_and_resume(
        lambda: SegmenterLearner(Segmenter.build(spec, pretrained=False), hardware),
        lambda learner: learner.network,
        (examples, examples[:1]),
        folder,
    )
    copy = Segmenter.build(spec, pretrained=False)
    _copy_on_cpu(learner.network, copy.network)
    here, on_cpu = (
        [np.stack([segmenter.segment(example.picture) for example in examples])]
        for segmenter in (learner.segmenter, copy)
    )
    return found | compare(here, on_cpu)


def set_up(compute: Compute) -> Hardware:
    """The hardware that a training job would get."""
    return set_up_hardware(compute.device, compute.precision, compute.threads, job=True)


def weights_of(network: nn.Module) -> Tensor:
    """A copy of all of a network's parameters, as one vector on the CPU."""
    return torch.cat([parameter.detach().cpu().flatten() for parameter in network.parameters()])


def require_resumed(saved: Tensor, restored: Tensor, trained: Tensor) -> None:
    """Raise unless a checkpoint gave back the `saved` weights, and training then went on."""
    if not torch.equal(saved, restored):
        raise TrainingError(
            "The weights that a checkpoint gave back are not those that were saved. Set TMPDIR to "
            "another disk and try again; if it stays, report it."
        )
    if torch.equal(restored, trained) or not trained.isfinite().all():
        raise TrainingError(
            "Training leaves the weights unchanged, or not finite. Set precision=float32."
        )


def compare(here: Outputs, on_cpu: Outputs) -> Record:
    """Raise if a device's outputs, each with a row for each picture, differ from the CPU's.

    The difference is the median over pictures, because rounding can rightly tip a model's discrete
    choice, such as which nodes to keep, for a few of them.
    """
    medians = []
    for ours, theirs in zip(here, on_cpu, strict=True):
        ours, theirs = (np.reshape(part, (len(part), -1)).astype(float) for part in (ours, theirs))
        lengths = np.linalg.norm(theirs, axis=1).clip(min=1e-12)
        medians.append(np.median(np.linalg.norm(ours - theirs, axis=1) / lengths))
    if not (difference := float(np.max(medians))) <= TOLERANCE:
        raise TrainingError(
            f"The same weights give outputs that differ from the CPU's by {difference:.1%}, and up "
            f"to {TOLERANCE:.0%} is rounding. Do not train on this device. Try another GPU or "
            "another build of torch, and report it."
        )
    return {"difference_from_cpu": difference}


def _train_and_resume(
    build: Callable[[], LearnerT],
    network_of: Callable[[LearnerT], nn.Module],
    data: tuple[Any, Any],
    folder: Path,
) -> tuple[LearnerT, Record]:
    """Train for an epoch, and have a new learner go on from the checkpoint for another."""
    checkpoint = Checkpoint(folder, "doctor")
    torch.manual_seed(0)
    first, second = build(), build()
    fit(first, *data, 0, checkpoint, folder.name)
    fit(second, *data, 0, checkpoint, folder.name)  # Its only epoch is done, so this just loads.
    restored = weights_of(network_of(second))
    second.recipe = replace(second.recipe, epochs=2)
    history = fit(second, *data, 0, checkpoint, folder.name)
    require_resumed(weights_of(network_of(first)), restored, weights_of(network_of(second)))
    return second, {"losses": [epoch["loss"] for epoch in history]}


def _copy_on_cpu(trained: nn.Module, fresh: Module) -> Module:
    """Load a network's weights into a new one, as a machine without a GPU would."""
    fresh.load_state_dict(trained.state_dict())
    return CPU.place(fresh)
