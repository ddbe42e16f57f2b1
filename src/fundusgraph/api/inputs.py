"""Reading photographs that are given as Python objects: lists, dicts, Pillow images and arrays."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from fundusgraph.core.errors import ConfigError, DataError
from fundusgraph.core.formats import StrPath
from fundusgraph.data.arrays import from_array, from_pillow, looks_like_bgr
from fundusgraph.data.dicom import read_tags
from fundusgraph.data.images import ImageSource, InMemory
from fundusgraph.data.labels.grouping import MAX_VIEWS, tag_conflicts
from fundusgraph.grading.cases import Case, GradingInputs, Slots
from fundusgraph.grading.names import view_in_name
from fundusgraph.grading.views import ViewOrder

Photograph: TypeAlias = StrPath | Image.Image | NDArray[Any] | Tensor
Photographs: TypeAlias = Photograph | Iterable[Any]
ChannelOrder: TypeAlias = Literal["rgb", "bgr"] | None

_EACH_AN_EYE = "Each item is graded as one eye. To join the views of an eye, put them in a list."


@dataclass(frozen=True)
class PhotographReader:
    """Turns one Python object into a file's path or a picture in memory.

    Unless `channel_order` is given, arrays count as RGB, and a blue one is refused if it is meant
    to show a `fundus`.
    """

    channel_order: ChannelOrder = None
    fundus: bool = True

    def __post_init__(self) -> None:
        if self.channel_order not in (None, "rgb", "bgr"):
            raise ConfigError(f"channel_order is {self.channel_order!r}. Choose 'rgb' or 'bgr'.")

    def read(self, item: object, name: str) -> ImageSource:
        """Read one photograph. `name` stands for it in messages, unless it is a file."""
        if isinstance(item, str | os.PathLike):
            path = as_path(item)
            if not os.path.lexists(path):  # It may come from a table that was saved on Windows.
                path = Path(str(path).replace("\\", "/"))
            if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
                raise DataError(f"{path} is a folder, and no photograph. Pass it by itself.")
            return path
        if isinstance(item, Image.Image):
            return _undecoded_file(item) or from_pillow(item, name)
        if isinstance(item, np.ndarray | Tensor):
            return self._from_array(item, name)
        if is_missing(item):
            return InMemory(name, fault=f"{name} is {item}, and no photograph. Fill it in.")
        raise DataError(
            f"{name} is of type {type(item).__name__}, and no photograph. Pass a path, a Pillow "
            "image, a NumPy array or a tensor."
        )

    def _from_array(self, values: NDArray[Any] | Tensor, name: str) -> InMemory:
        if isinstance(values, Tensor):  # NumPy has no bfloat16.
            values = (values.float() if values.is_floating_point() else values).numpy(force=True)
        pixels = from_array(values, name, bgr=self.channel_order == "bgr")
        if self.fundus and not self.channel_order and looks_like_bgr(pixels):
            raise DataError(
                f"{name} is bluer than it is red, as a retina is in OpenCV's order of channels. "
                "Pass channel_order='bgr', or channel_order='rgb' if the colours are right."
            )
        return InMemory(name, pixels)


def as_path(path: StrPath) -> Path:
    """Return a path with a leading ~ expanded, as a shell would have done for a command."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path raises for a name such as ~1.jpg)


def is_missing(item: object) -> bool:
    """Tell whether an item is None, NaN or another of pandas' missing values."""
    return bool(pd.api.types.is_scalar(item) and pd.isna(item))


def is_collection(item: object) -> bool:
    """Tell whether an object holds several photographs, as a list or a batch array does."""
    if isinstance(item, np.ndarray) and item.dtype.kind in "OU":
        return item.ndim > 0
    if isinstance(item, np.ndarray | Tensor):
        return item.ndim > 3
    return isinstance(item, Iterable) and not (
        isinstance(item, str | bytes) or hasattr(item, "read")
    )


def listed(photographs: Any) -> tuple[pd.Index, list[Any]]:
    """Return the items of a collection, and their index: a dict's keys, or else their positions."""
    if isinstance(photographs, Mapping):
        index, items = pd.Index(list(photographs)), list(photographs.values())
    else:
        items = list(photographs) if is_collection(photographs) else [photographs]
        index = (
            photographs.index if isinstance(photographs, pd.Series) else pd.RangeIndex(len(items))
        )
    if not items:
        raise DataError("No photograph was given: the collection is empty.")
    return index, items


def read_items(
    photographs: Photographs, reader: PhotographReader, order: ViewOrder
) -> tuple[GradingInputs, pd.Index]:
    """Make an eye of each item, in order. An item that is itself a collection lists its views."""
    index, items = listed(photographs)
    cases, in_memory = [], dict[str, InMemory]()
    for place, (key, item) in enumerate(zip(index, items, strict=True)):
        views = _views(item, name := f"image[{place}]")
        # A None may be what cv2.imread made of a damaged file, so it is no absent view.
        sources = [reader.read(view, view_name) for view_name, view in views.items()]
        in_memory |= {source.name: source for source in sources if isinstance(source, InMemory)}
        tags = {str(source): read_tags(source) for source in sources if isinstance(source, Path)}
        side = next((tag.eye for tag in tags.values() if tag.eye), "")
        name = str(key) if isinstance(photographs, Mapping) else next(iter(tags), name)
        images = _in_slots(list(views.values()), sources, order)
        cases.append(Case(name, images, doubts=tuple(tag_conflicts(side, tags))))
    unjoined = len(items) > 1 and not any(map(is_collection, items))
    return GradingInputs(Path(), cases, [_EACH_AN_EYE] * unjoined, in_memory=in_memory), index


def _views(item: Any, name: str) -> dict[str, object]:
    """Return the views of one eye, each under a name for messages."""
    if not is_collection(item):
        return {name: item}
    if isinstance(item, Mapping | set | pd.DataFrame):
        raise DataError(f"{name} is a {type(item).__name__}. List an eye's views in their order.")
    views = list(item)
    if not 0 < len(views) <= MAX_VIEWS:
        raise DataError(
            f"{name} lists {len(views):,} views of one eye, which must have 1 to {MAX_VIEWS}. To "
            "grade each as an eye, pass that list by itself."
        )
    return {f"{name}[{slot}]": view for slot, view in enumerate(views)}


def _in_slots(views: list[object], sources: list[ImageSource], order: ViewOrder) -> Slots:
    """Place an eye's views by their file names as the command does, or else in the given order."""
    files = (getattr(view, "filename", source) for view, source in zip(views, sources, strict=True))
    slots = [order.slot(view_in_name(str(file))) for file in files]
    placed = {
        slot: str(source) for slot, source in zip(slots, sources, strict=True) if slot is not None
    }
    if len(placed) < len(sources):
        return tuple(map(str, sources))
    return tuple(placed.get(slot) for slot in range(max(placed) + 1))


def _undecoded_file(image: Image.Image) -> Path | None:
    """Return the file of an image that is fresh from `Image.open`, and so cannot have been edited.

    Reading that file gives exactly the command's grade, and keeps 16-bit colour, which Pillow cuts.
    """
    fresh: Any = image
    with suppress(AttributeError, OSError, ValueError):
        if fresh.tile and os.path.samestat(
            os.fstat(fresh.fp.fileno()), Path(fresh.filename).stat()
        ):
            return Path(fresh.filename)
    return None
