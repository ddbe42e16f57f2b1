"""`fundusgraph.load`: a trained model that grades photographs."""

import glob
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from os import PathLike
from typing import Any

import pandas as pd
import torch

from fundusgraph.api.frames import read_frame
from fundusgraph.api.grades import Grades
from fundusgraph.api.inputs import ChannelOrder, PhotographReader, Photographs, as_path, read_items
from fundusgraph.api.segmenting import Segmentations, ready_segmenters_on, segment_with
from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import StrPath
from fundusgraph.grading.cautions import domain_shift_warning, model_warnings
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.intake import Reading, read_input, with_distinct_ids
from fundusgraph.grading.trained import ModelBundle, open_models
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY
from fundusgraph.study.documents import check
from fundusgraph.study.ready import READY, ready_grader, unless_own
from fundusgraph.training.hardware import set_up_hardware


def load(
    model: StrPath | Iterable[StrPath] | None = None,
    *,
    device: str | torch.device = "auto",
    trust: str | Sequence[str] = (),
    sensitivity: float = SENSITIVITY,
    review_share: float = REVIEW_SHARE,
) -> "TrainedGrader":
    """Load a trained model that grades photographs.

    Args:
        model: A model's folder. Several folders, or a pattern such as "models/*-mvgfdr-*", are
            averaged. The default is the grader that comes with the package.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        trust: The modules outside fundusgraph from which the model may load its class.
        sensitivity: The share of referable eyes that the referral threshold is to catch.
        review_share: The share of the validation eyes that would count as unsure.

    Example:
        >>> grader = fundusgraph.load()
        >>> grader.grade("photos").to_frame()
    """
    check({"device": str(device)}, "config", "the arguments")
    models = find_models(model, trust)
    grader = Grader(models, set_up_hardware(str(device), "float32"), sensitivity, review_share)
    for warning in model_warnings(grader):
        warnings.warn(warning, stacklevel=2)
    return TrainedGrader(grader)


def find_models(
    model: StrPath | Iterable[StrPath] | None, trust: str | Sequence[str]
) -> list[ModelBundle]:
    """Open the ready grader or the named folders, expanding patterns as a shell would."""
    if model is None:
        return open_models(ready_grader())
    folders: list[StrPath] = []
    for path in map(as_path, [model] if isinstance(model, str | PathLike) else model):
        path = unless_own(path, ready_grader()) if str(path) == READY else path
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        folders += matches or [path]
    return open_models(folders, trust)


class TrainedGrader:
    """A trained model, or the mean of several, with its calibration and the quality check."""

    def __init__(self, grader: Grader) -> None:
        self._grader = grader

    def __repr__(self) -> str:
        runs = ", ".join(model.record["run"] for model in self._grader.models)
        threshold = (
            "its grade" if self.threshold is None else f"p_referable >= {self.threshold:.3f}"
        )
        return (
            f"<TrainedGrader {runs}: {len(self.grade_names)} grades, refers an eye by {threshold}, "
            f"on {self._grader.hardware.device}>"
        )

    @property
    def grade_names(self) -> tuple[str, ...]:
        """The name of each grade, from grade 0."""
        return self._grader.model.grades

    @property
    def threshold(self) -> float | None:
        """The `p_referable` from which an eye is referred, or None if its grade decides."""
        return self._grader.rules.threshold

    def grade(
        self,
        photographs: Photographs,
        *,
        channel_order: ChannelOrder = None,
        images: StrPath | None = None,
        columns: Mapping[str, str] | None = None,
        grades: Sequence[str | int] = (),
        pattern: str | None = None,
        subset: str | None = None,
        separate: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Grades:
        """Grade eyes as the command `fundusgraph grade` does, without writing anything.

        Args:
            photographs: The path of a photograph, a folder or a table; a Pillow image, an array or
                a tensor; a list, dict, Series or batch of those, in which each item is one eye and
                an inner list holds an eye's views; or a DataFrame with the column `image`.
            channel_order: "bgr" for arrays from OpenCV. Arrays otherwise count as RGB.
            images: The folder in which a table's or a DataFrame's photographs are sought.
            columns: The column for a role, such as {"patient": "mrn"}. "" ignores the role.
            grades: The labels' name for each of the model's grades, in order.
            pattern: A regular expression that takes patient, eye, visit or view from each path.
            subset: The one part of a dataset or table to grade, such as "test".
            separate: Whether each photograph of a folder or table is an eye by itself.
            sheet: The sheet of a workbook.
            encoding: A text table's encoding.

        Returns:
            A result for each eye. One without a usable photograph has the status "ungradable".

        Example:
            >>> grader.grade(["a.jpg", "b.jpg"]).to_frame()  # Two eyes.
            >>> grader.grade([["macula.jpg", "disc.jpg"]])[0].referable  # One eye.
        """
        how = Reading(
            images=images and as_path(images),
            columns=columns or {},
            sheet=sheet,
            pattern=pattern,
            subset=subset,
            separate=separate,
            grades=list(map(str, grades)),
            encoding=encoding,
        )
        model, index = self._grader.model, None
        reader = PhotographReader(channel_order, model.fundus)
        if isinstance(photographs, str | PathLike):
            inputs = read_input(as_path(photographs), model, how)
        elif isinstance(photographs, pd.DataFrame):
            _require_unset(how, ("sheet", "encoding"), "a table's file")
            frame: pd.DataFrame = photographs
            inputs, index = read_frame(frame, model, how, reader), frame.index
        else:
            _require_unset(
                how, (field.name for field in fields(how)), "a folder, table or DataFrame"
            )
            inputs, index = read_items(photographs, reader, model.view_order)
        results = self._grader.grade(with_distinct_ids(inputs), embeddings=True)
        shifted = domain_shift_warning(results, model)
        for warning in shifted:
            warnings.warn(warning, stacklevel=2)
        return Grades(
            results, inputs, index, model.grades, [*model_warnings(self._grader), *shifted]
        )

    def embed(
        self, photographs: Photographs, *, channel_order: ChannelOrder = None, **reading: Any
    ) -> pd.DataFrame:
        """Return the features behind each eye's grade. This is `grade(...).embeddings`.

        Args:
            photographs: Anything that `grade` takes.
            channel_order: "bgr" for arrays from OpenCV.
            reading: The options of `grade` for reading the input, such as `images` and `columns`.

        Example:
            >>> PCA(2).fit_transform(grader.embed("photos").dropna())
        """
        return self.grade(photographs, channel_order=channel_order, **reading).embeddings

    def segment(
        self, photographs: Photographs, *, channel_order: ChannelOrder = None
    ) -> Segmentations:
        """Segment photographs with the model's own segmenters, or else with the ready ones.

        Args:
            photographs: Anything that `fundusgraph.segment` takes.
            channel_order: "bgr" for arrays from OpenCV.

        Example:
            >>> grader.segment("photos").lesions
        """
        predictor = self._grader.reader.predictor or ready_segmenters_on(self._grader.hardware)
        return segment_with(predictor, photographs, channel_order)


def _require_unset(how: Reading, options: Iterable[str], meant_for: str) -> None:
    """Refuse an option that would have no effect on this kind of input."""
    for name in options:
        if getattr(how, name):
            raise ConfigError(f"'{name}' applies only to {meant_for}. Leave it out.")
