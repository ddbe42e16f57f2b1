"""The grading models as plain torch modules, which take a tensor and return logits."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fundusgraph.api.grader import find_models
from fundusgraph.api.inputs import (
    ChannelOrder,
    PhotographReader,
    Photographs,
    is_collection,
    listed,
)
from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.core.formats import StrPath
from fundusgraph.data.field import WHOLE_FRAME
from fundusgraph.data.images import InMemory, Pixels
from fundusgraph.data.lesion_masks import pooled
from fundusgraph.data.preparation import cut_out
from fundusgraph.models import Batch, Findings, GradingModel, Output
from fundusgraph.models.factory import build_from_recipe
from fundusgraph.models.views import PresentViews
from fundusgraph.segmentation.image import FundusImage, load_image
from fundusgraph.segmentation.predictor import SegmenterPredictor
from fundusgraph.study.catalogue import Catalogue
from fundusgraph.study.documents import check, lookup, overlay_recipe, read_yaml, workflow_root
from fundusgraph.study.layout import Layout
from fundusgraph.study.ready import ready_segmenters
from fundusgraph.study.recipe import Preparation, Recipe
from fundusgraph.study.specs import ModelSpec, SegmenterSet
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.model_folder import load_model

# Bicubic resizing and added noise overshoot a little. Normalised pictures lie much further out.
_OVERSHOOT = 0.5


def list_models() -> list[str]:
    """Return the names that `create_model` takes: the papers' models, their ablations and ours."""
    return list(read_yaml(workflow_root() / "config/models.yaml"))


def create_model(
    name: str,
    *,
    num_classes: int = 5,
    views: int | None = None,
    size: int | None = None,
    backbone: str | Mapping[str, Any] | None = None,
    pretrained: bool = False,
    **settings: Any,
) -> "Network":
    """Build an untrained model, as a torch module that takes a tensor and returns logits.

    Args:
        name: One of `list_models()`, such as "mvgfdr", "paragraph" or "eyegraph".
        num_classes: The number of grades.
        views: The number of photographs of each eye. The default is the fewest that it needs.
        size: The side of the pictures that the backbone sees. The default is 224 for most.
        backbone: A backbone's name, or a recipe's whole `backbone`. The default is ResNet-18.
        pretrained: Whether the backbone starts from its published weights, which are downloaded.
        settings: The model's own settings, such as `nodes=16`.

    Example:
        >>> model = fundusgraph.create_model("mvgfdr", views=2)
        >>> logits = model(torch.rand(8, 2, 3, 224, 224))
        >>> loss = functional.cross_entropy(logits, labels) + model.auxiliary_loss
    """
    lookup(dict.fromkeys(list_models()), name, "model", "create_model")
    study = {"models": {name: {"settings": settings}}}
    entry = Catalogue(workflow_root() / "config", study, Path("create_model")).model(name, name)
    chosen = {"name": backbone} if isinstance(backbone, str) else backbone or {}
    given = {
        "backbone": {"weights": "pretrained" if pretrained else "random", **chosen},
        "preparation": {} if size is None else {"size": size},
    }
    check(given, "recipe", "the arguments")
    recipe = Recipe.from_settings(overlay_recipe(entry.get("method_recipe", {}), given))
    views = entry.get("min_views", 1) if views is None else views
    if views < 1 or num_classes < 2:
        raise ConfigError(f"views is {views} and num_classes {num_classes}. The least are 1 and 2.")
    spec = ModelSpec(entry["model"], entry["version"], entry["settings"])
    segmenters = ready_segmenters() if entry.get("segmenters") else None
    model = build_from_recipe(spec, recipe, views, num_classes)
    return Network(model, recipe.preparation, segmenters).train()


def load_network(model: StrPath | None = None, *, trust: str | Sequence[str] = ()) -> "Network":
    """Load a trained model as a torch module that takes a tensor and returns logits.

    It is on the CPU and in eval mode. It has no calibration and no quality check, so to screen
    eyes, use `fundusgraph.load`.

    Args:
        model: A model's folder. The default is the grader that comes with the package.
        trust: The modules outside fundusgraph from which the model may load its class.

    Example:
        >>> network = fundusgraph.load_network()
        >>> logits = network(network.transform("eye.jpg")[None])
    """
    bundle, *others = find_models(model, trust)
    if others:
        raise ConfigError(f"{model} names {len(others) + 1} models. Name one, as {bundle.folder}.")
    preparation, trained = bundle.recipe.preparation, load_model(bundle.folder)
    return Network(trained, preparation, bundle.segmenters, bundle.mask_size, bundle.fundus).eval()


@dataclass(frozen=True)
class Transform:
    """Crops a photograph to its field of view, and makes it a tensor of RGB from 0 to 1."""

    size: int
    crop: bool = True
    fundus: bool = True

    def __call__(self, photograph: Photographs, channel_order: ChannelOrder = None) -> Tensor:
        """Return (3, size, size) for a photograph, or (n, 3, size, size) for a list of them."""
        if is_collection(photograph):
            return torch.stack([self(item, channel_order) for item in listed(photograph)[1]])
        source = PhotographReader(channel_order, self.fundus).read(photograph, "The photograph")
        image = load_image(source, self.crop, self.size)
        pixels = cut_out(image.pixels, image.field, Preparation(self.size, self.crop)).pixels
        return torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255


class Network(nn.Module):
    """A grading model that takes cropped photographs and returns logits.

    It resizes the pictures, corrects their lighting if its recipe does, and runs the frozen
    segmenters of a lesion graph. Those are no submodules, so they are neither trained nor saved.

    Attributes:
        model: The `GradingModel` inside.
        transform: Turns a path, a Pillow image or an array into the tensor that this takes.
    """

    def __init__(
        self,
        model: GradingModel,
        preparation: Preparation,
        segmenters: SegmenterSet | None = None,
        mask_size: int | None = None,
        fundus: bool = True,
    ) -> None:
        super().__init__()
        self.model, self._preparation = model, preparation
        self._segmenters, self._mask_size = segmenters, mask_size
        self._predictors: dict[torch.device, SegmenterPredictor] = {}
        self._losses: list[Tensor] = []
        self._losses_read = True
        size = max(preparation.size, self._predictor(torch.device("cpu")).size if segmenters else 0)
        self.transform = Transform(size, preparation.crop, fundus)

    def forward(
        self, images: Tensor, present: Tensor | None = None, findings: Findings | None = None
    ) -> Tensor:
        """Return the logits, of shape (eyes, grades).

        Args:
            images: (eyes, views, 3, side, side), or (eyes, 3, side, side) for one view of each
                eye. They are RGB, as floats from 0 to 1 or as uint8, and are not normalised.
            present: (eyes, views), false where an eye lacks a view. By default it has them all.
            findings: What `find` returned for these eyes, which spares segmenting them again.
        """
        if self.training and self._losses and not self._losses_read:
            warnings.warn(
                f"{type(self.model).__name__} is training without its auxiliary loss. Add "
                "model.auxiliary_loss to your loss.",
                stacklevel=1,
            )
        output = self._run(images, present, findings)
        self._losses, self._losses_read = [*output.losses.values()] if self.training else [], False
        return output.logits

    @property
    def auxiliary_loss(self) -> Tensor:
        """The model's own loss in the last training pass, such as MVGFDR's reconstruction, or 0."""
        self._losses_read = True
        return sum(self._losses, next(self.parameters()).new_zeros(()))

    def embed(
        self, images: Tensor, present: Tensor | None = None, findings: Findings | None = None
    ) -> Tensor:
        """Return the features behind the logits, as (eyes, width). It takes what `forward` does."""
        return self._run(images, present, findings).embedding

    def find(self, images: Tensor) -> Findings:
        """Detect the lesions, disc and fovea in a batch, for `forward` to take as `findings`."""
        return self._segment(*self._checked(images, None))[0]

    def __getstate__(self) -> dict[str, Any]:
        # A loss that is part of a graph cannot be copied, and segmenters are loaded again.
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {**state, "_losses": [], "_predictors": {}}

    def _run(self, images: Tensor, present: Tensor | None, findings: Findings | None) -> Output:
        images, present = self._checked(images, present)
        masks = None
        if self._mask_size or (self._segmenters and findings is None):
            findings, masks = self._segment(images, present)
        elif findings:
            findings = findings.map(lambda tensor: tensor.to(images.device))
        prepared = self._prepared(images.flatten(0, 1)).unflatten(0, present.shape)
        ids = tuple(map(str, range(len(images))))
        return self.model(Batch(ids, prepared, present, None, findings, masks))

    def _checked(self, images: Tensor, present: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return floats with an axis of views, and which views are present."""
        views, shape = self.model.context.views, tuple(images.shape)
        one_will_do = views == 1 or self.model.any_views
        images = images[:, None] if images.ndim == 4 and one_will_do else images
        if images.ndim != 5 or images.shape[2] != 3 or images.shape[3] != images.shape[4]:
            wanted = f"(eyes, {views}, 3, side, side)" + " or (eyes, 3, side, side)" * one_will_do
            raise DataError(
                f"The images have the shape {shape}, and this model takes {wanted}. "
                "model.transform makes a square tensor of each photograph."
            )
        images = images / 255 if images.dtype == torch.uint8 else images
        low, peak = map(float, images.detach().aminmax())
        if not (images.is_floating_point() and low > -_OVERSHOOT and peak < 1 + _OVERSHOOT):
            raise DataError(
                f"The images are {images.dtype}, from {low:.3g} to {peak:.3g}. Pass uint8, or "
                "floats from 0 to 1 without a mean and deviation, which the model applies itself."
            )
        present = images.new_ones(images.shape[:2]) if present is None else present
        if present.shape != images.shape[:2]:
            raise DataError(
                f"'present' has the shape {tuple(present.shape)}, and these images need "
                f"{tuple(images.shape[:2])}: (eyes, views)."
            )
        return images, present.to(images.device, torch.bool)

    def _prepared(self, images: Tensor) -> Tensor:
        """Bring (photographs, 3, side, side) to the size and the lighting of the model's recipe."""
        preparation = self._preparation
        if preparation.enhance or preparation.normalise:
            each = [cut_out(pixels, WHOLE_FRAME, preparation).pixels for pixels in _pixels(images)]
            return torch.from_numpy(np.stack(each)).to(images).permute(0, 3, 1, 2) / 255
        if images.shape[-1] == preparation.size:
            return images
        return functional.interpolate(images, preparation.size, mode="bilinear", antialias=True)

    def _segment(self, images: Tensor, present: Tensor) -> tuple[Findings, Tensor | None]:
        """Return the findings by eye and view, and the lesion masks if the model takes them."""
        predictor, views = self._predictor(images.device), PresentViews(present)
        if images.shape[-1] < predictor.size:
            warnings.warn(
                f"The segmenters work at {predictor.size} px, and miss small lesions in pictures "
                f"of {images.shape[-1]} px. Make the pictures with model.transform.",
                stacklevel=1,
            )
        found, masks = [], []
        with torch.autocast(images.device.type, enabled=False):
            for pixels in _pixels(views.pack(images)):
                # The picture is cropped already, so the findings keep its frame.
                segmented = predictor.find(
                    FundusImage(InMemory("", pixels), pixels, WHOLE_FRAME, True)
                )
                found.append(segmented.found)
                if self._mask_size:
                    masks.append(pooled(segmented.lesions.max(axis=0), self._mask_size)[None])
        findings = Findings.stack(found).map(lambda tensor: views.unpack(tensor.to(images.device)))
        return findings, views.unpack(
            torch.from_numpy(np.stack(masks)).to(images)
        ) if masks else None

    def _predictor(self, device: torch.device) -> SegmenterPredictor:
        if not self._segmenters:
            raise ConfigError(f"{type(self.model).__name__} takes no findings.")
        if device not in self._predictors:
            # These segmenters name their own files, so no path is taken from the layout.
            layout, hardware = Layout(Path(), Path()), Hardware(device, torch.float32)
            self._predictors[device] = SegmenterPredictor(layout, self._segmenters, hardware)
        return self._predictors[device]


def _pixels(images: Tensor) -> list[Pixels]:
    """Turn (photographs, 3, side, side) from 0 to 1 into 8-bit pictures on the CPU."""
    levels = images.detach().float().mul(255).round_().clamp_(0, 255).byte()
    return list(levels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
