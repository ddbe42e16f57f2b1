"""How a dataset is divided into training, validation and test eyes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fundusgraph.study.recipe import without_defaults


@dataclass(frozen=True)
class TrainOnly:
    """A set of trained segmenters whose training patients may not validate or test.

    `weights` has the path of each network, and the lesion network's comes first.
    """

    name: str
    weights: tuple[Path, ...]


@dataclass(frozen=True)
class SplitProtocol:
    """Which of the publisher's subsets to learn from and to test on.

    Without `test_on`, each split draws `test_fraction` of the eyes as its test set. Without
    `validate_on`, it draws `validation_fraction` of what then remains. `train_fraction` of the
    rest is trained on. No `train_on` means that the subsets are named after their parts.

    With `folds`, every named subset is in `train_on`, and split n tests fold n of them. Patients
    whom the lesion network of `train_only` has seen are in no validation or test set.
    """

    train_on: tuple[str, ...]
    test_on: tuple[str, ...] = ()
    validation_fraction: float = 0.2
    test_fraction: float = 0.2
    validate_on: tuple[str, ...] = ()
    train_fraction: float = 1.0
    by: str = "patient"
    folds: int | None = None
    train_only: TrainOnly | None = None

    def given(self, subsets: Collection[str]) -> Self:
        """Return the protocol with its subsets named, for data that has these `subsets`."""
        if self.train_on:
            return self
        if self.folds:
            parts = [part for part in ("validation", "test") if part in subsets]
            return replace(self, train_on=("train", *parts))
        return replace(
            self,
            train_on=("train",),
            validate_on=("validation",) if "validation" in subsets else (),
            test_on=("test",) if "test" in subsets else (),
        )

    @property
    def validated(self) -> bool:
        """Whether its splits have a validation set."""
        return bool(self.validation_fraction or self.validate_on)

    @property
    def parts(self) -> dict[str, str]:
        """The part that each named subset goes to, before any is drawn."""
        named = {"train": self.train_on, "validation": self.validate_on, "test": self.test_on}
        return {subset: part for part, subsets in named.items() for subset in subsets}

    @property
    def settings(self) -> dict[str, Any]:
        """The values that enter a split's id. Newer ones do so only when they are set."""
        later = ("validate_on", "train_fraction", "by", "folds", "train_only")
        settings = without_defaults(replace(self, train_only=None), later)
        # What the network has seen is in the split's checksum, as the data is.
        return {**settings, "train_only": self.train_only.name} if self.train_only else settings
