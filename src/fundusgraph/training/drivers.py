"""The GPUs that NVIDIA's driver lists, and the cure for one that torch cannot use.

torch says little about a GPU that it cannot start, so the facts come from nvidia-smi.
"""

import os
import subprocess
from dataclasses import dataclass

import torch

from fundusgraph.study.placement import GIVEN_GPU

# For each major version of CUDA: the oldest driver, by NVIDIA's table of minor version
# compatibility, and the range of compute capabilities that torch's wheels have kernels for.
_OLDEST_DRIVER = {12: 525, 13: 580}
_CAPABILITIES = {12: (5.0, 9.9), 13: (7.5, float("inf"))}
# The builds that we install, the preferred one first: CUDA's version, and the Makefile's name.
_BUILDS = {13: ("13.0", "default"), 12: ("12.6", "cu126")}


@dataclass(frozen=True)
class Card:
    """A GPU as the driver lists it. A driver older than 510 does not give its `capability`."""

    name: str
    driver: str
    capability: float | None = None

    def has_driver_for(self, cuda: int) -> bool:
        """Whether the driver is new enough for this major version of CUDA."""
        return int(self.driver.partition(".")[0]) >= _OLDEST_DRIVER[cuda]

    def has_kernels_in(self, cuda: int) -> bool:
        """Whether torch's wheel for this major version of CUDA covers the card."""
        oldest, newest = _CAPABILITIES[cuda]
        return self.capability is None or oldest <= self.capability <= newest


def list_cards() -> list[Card]:
    """List the GPUs that nvidia-smi shows. There are none if it is absent or fails."""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        worked, output = _query(fields)
        lines = (line.split(", ") for line in output.splitlines() if worked)
        if cards := [_card(*line[:3]) for line in lines if line[1:] and line[1][:1].isdecimal()]:
            return cards
    return []


def driver_complaint() -> str:
    """What nvidia-smi says where it lists no GPU."""
    return " ".join(_query("name")[1].split())[:200].rstrip(".") or "no GPU is listed"


def slurm_gave_gpu() -> bool:
    """Whether this process is in a SLURM job, or a step of one, that has a GPU."""
    return bool(os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"))


def gpu_cure() -> str:
    """Say why torch cannot use this machine's GPU, and what to do about it, in whole sentences."""
    if not (cards := list_cards()):
        return _cure_for_no_card()
    for card in cards:
        if mismatch := _mismatch(card):
            return f"{mismatch} {_suitable_build(card)}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU. Unset it, or run this in a job with a GPU."
    return (
        f"The driver {cards[0].driver} and the {cards[0].name} suit this torch. See with "
        "nvidia-smi whether another process fills the GPU or holds it in exclusive mode, and check "
        "the GPU's number in the setting 'device' and in CUDA_VISIBLE_DEVICES."
    )


def _mismatch(card: Card) -> str:
    """Say why the installed torch does not suit the card, or return "" if no reason is known."""
    if not torch.version.cuda:
        return f"The {card.name} needs a build of torch for CUDA, and this one is for the CPU."
    cuda, built = int(torch.version.cuda.partition(".")[0]), f"CUDA {torch.version.cuda}"
    if cuda not in _BUILDS:
        return ""
    # The card comes first, as no driver would help it.
    if card.capability and not card.has_kernels_in(cuda):
        age = "old" if card.capability < _CAPABILITIES[cuda][0] else "new"
        return (
            f"The {card.name}, of compute capability {card.capability}, is too {age} for this "
            f"torch, which is built for {built}."
        )
    if not card.has_driver_for(cuda):
        return (
            f"The driver {card.driver} is too old for this torch, whose {built} needs "
            f"{_OLDEST_DRIVER[cuda]} or newer."
        )
    return ""


def _suitable_build(card: Card) -> str:
    """Say how to get a torch, and if need be a driver, that suit the card."""
    fitting = [cuda for cuda in _BUILDS if card.has_kernels_in(cuda)]
    if not fitting:
        return "No build of this torch supports the card. Use a newer GPU."
    usable = [cuda for cuda in fitting if card.has_driver_for(cuda)]
    cuda = usable[0] if usable else fitting[-1]
    version, name = _BUILDS[cuda]
    install = (
        f"torch's build for CUDA {version}: in a clone with `make install TORCH={name}`, under "
        f"--use-conda with `--config torch=cu{version.replace('.', '')}`, or else from pytorch.org"
    )
    if usable:
        return f"Install {install}."
    update = f"Have the driver updated to {_OLDEST_DRIVER[cuda]} or newer"
    return f"{update}." if version == torch.version.cuda else f"{update}, and install {install}."


def _cure_for_no_card() -> str:
    said = driver_complaint()
    # The workflow reserves a GPU without having seen one only on a cluster.
    if slurm_gave_gpu() or os.environ.get(GIVEN_GPU):
        return (
            f"SLURM handed out a GPU that is not there (nvidia-smi: {said}). Tell the cluster's "
            "administrators which node ran the job, and meanwhile avoid it with sbatch's "
            "--exclude. If the job runs in a container, start that with the GPU, as by --nv."
        )
    return (
        f"NVIDIA's driver shows no GPU (nvidia-smi: {said}). Install the driver, or restart the "
        "machine if it was just updated. On a cluster, run this in a job that asks for a GPU."
    )


def _card(name: str, driver: str, capability: str = "") -> Card:
    return Card(name, driver, float(capability) if capability[:1].isdecimal() else None)


def _query(fields: str) -> tuple[bool, str]:
    """Whether nvidia-smi answered, and its answer or its complaint."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except OSError:
        return False, "not found"
    except subprocess.TimeoutExpired:
        return False, "no answer"
    return done.returncode == 0, done.stdout or done.stderr
