"""A public backbone that a model folder refers to, in place of holding its weights."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub
from safetensors.torch import load_file
from torch import Tensor

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.hashing import file_digest
from fundusgraph.core.progress import say

BY_HAND = "FUNDUSGRAPH_BACKBONE"
FILE = "model.safetensors"


@dataclass(frozen=True)
class PublishedBackbone:
    """The weights in a Hugging Face repository, which a model has under the name `prefix`."""

    repository: str
    sha256: str
    prefix: str

    @classmethod
    def of(cls, repository: str, prefix: str) -> Self:
        """Refer to the repository, with the checksum that its file has now."""
        return cls(repository, file_digest(cls(repository, "", prefix)._file()), prefix)

    def weights(self) -> dict[str, Tensor]:
        """Load the tensors by the model's names. The file is fetched once, and always checked."""
        path = self._file()
        if not path.is_file() or file_digest(path) != self.sha256:
            raise ConfigError(
                f"{path} is missing, or is not the backbone that the model was trained on, whose "
                f"SHA-256 is {self.sha256}. {self._cure}"
            )
        return {self.prefix + name: tensor for name, tensor in load_file(path).items()}

    def _file(self) -> Path:
        if placed := os.environ.get(BY_HAND):
            return Path(placed).expanduser()
        # The cache goes first, as the hub would be asked for news even if the file is there.
        if isinstance(kept := huggingface_hub.try_to_load_from_cache(self.repository, FILE), str):
            return Path(kept)
        say(f"Fetching the backbone {self.repository} from Hugging Face. This is done once.")
        try:
            return Path(huggingface_hub.hf_hub_download(self.repository, FILE))
        except Exception as error:  # The hub's client passes on whatever its transport raises.
            cause = " ".join(str(error).split())[:200]
            raise ConfigError(
                f"The backbone {self.repository} cannot be fetched ({cause}). {self._cure}"
            ) from None

    @property
    def _cure(self) -> str:
        return (
            f"Download https://huggingface.co/{self.repository}/resolve/main/{FILE} on any "
            f"machine, and set the environment variable {BY_HAND} to the path of that file."
        )
