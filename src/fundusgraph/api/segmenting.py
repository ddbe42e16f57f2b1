"""`fundusgraph.segment`: the lesions, optic disc and fovea of photographs, as arrays and tables."""

import io
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import overload

import numpy as np
import pandas as pd
import torch
from PIL import Image

from fundusgraph.api.display import data_uri, render
from fundusgraph.api.frames import image_column
from fundusgraph.api.inputs import ChannelOrder, PhotographReader, Photographs, as_path, listed
from fundusgraph.core.errors import DataError
from fundusgraph.core.progress import Progress
from fundusgraph.data.framing import unframe_mask
from fundusgraph.data.images import ImageSource
from fundusgraph.data.labels.grouping import distinct
from fundusgraph.data.masks import LESIONS
from fundusgraph.grading.cases import printable
from fundusgraph.segmentation.components import Mask
from fundusgraph.segmentation.export import (
    LESION_COLUMNS,
    PHOTOGRAPH_COLUMNS,
    Row,
    lesion_rows,
    list_photographs,
    photograph_row,
    unusable_row,
)
from fundusgraph.segmentation.image import FundusImage, load_image
from fundusgraph.segmentation.overlays import COLOURS, draw_overlay
from fundusgraph.segmentation.predictor import SegmenterPredictor, ready_predictor
from fundusgraph.study.documents import check
from fundusgraph.training.hardware import set_up_hardware

_MOST_SHOWN, _SHOWN_SIDE = 6, 900

ready_segmenters_on = cache(ready_predictor)


def segment(
    photographs: Photographs,
    *,
    device: str | torch.device = "auto",
    channel_order: ChannelOrder = None,
) -> "Segmentations":
    """Outline lesions, the optic disc and the fovea, as the command `fundusgraph segment` does.

    Args:
        photographs: The path of a photograph or a folder; a Pillow image, an array or a tensor; a
            list, dict, Series or batch of those; or a DataFrame with the column `image`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        channel_order: "bgr" for arrays from OpenCV. Arrays otherwise count as RGB.

    Returns:
        A result for each photograph, in order.

    Example:
        >>> found = fundusgraph.segment("photos")
        >>> found.lesions.groupby("type")["area"].sum()
        >>> found[0].masks["haemorrhages"]
    """
    check({"device": str(device)}, "config", "the arguments")
    predictor = ready_segmenters_on(set_up_hardware(str(device), "float32"))
    return segment_with(predictor, photographs, channel_order)


class Masks(Mapping[str, Mask]):
    """A photograph's masks by structure, each a boolean array of its own height and width.

    They are kept compressed at the segmenters' size, and enlarged when they are asked for.
    """

    def __init__(self, masks: Mapping[str, Mask], fundus: FundusImage) -> None:
        self._box, self._shape = fundus.box, fundus.shape
        self._stored = {
            name: (zlib.compress(np.packbits(mask).tobytes()), mask.shape)
            for name, mask in masks.items()
        }

    def __getitem__(self, structure: str) -> Mask:
        content, shape = self._stored[structure]
        bits = np.frombuffer(zlib.decompress(content), np.uint8)
        mask = np.unpackbits(bits, count=shape[0] * shape[1]).reshape(shape).view(np.bool_)
        return unframe_mask(mask, self._box, self._shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __repr__(self) -> str:
        return f"<Masks of shape {self._shape}: {', '.join(self)}>"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What was found in one photograph.

    `fault` says why a photograph could not be used. Its masks, lesions and overlay then raise a
    `DataError`, as empty ones would pass for a healthy eye's.
    """

    name: str
    fault: str
    _row: Row
    _lesions: Sequence[Row] = ()
    _masks: Mapping[str, Mask] = field(default_factory=dict)
    _overlay: bytes = b""

    @property
    def masks(self) -> Mapping[str, Mask]:
        """A boolean array (height, width) for each type of lesion, and for the "disc"."""
        self._require_usable()
        return self._masks

    @property
    def lesions(self) -> pd.DataFrame:
        """A row for each lesion, with its type, position, area and confidence."""
        self._require_usable()
        return _lesion_frame(self._lesions)

    @property
    def overlay(self) -> Image.Image:
        """The photograph with all that was found drawn on it."""
        self._require_usable()
        return Image.open(io.BytesIO(self._overlay))

    @property
    def summary(self) -> str:
        """The number of lesions of each type, or the fault, in words."""
        cells = dict(zip(PHOTOGRAPH_COLUMNS, self._row, strict=True))
        counts = (f"{name.replace('_', ' ')} {cells[name]}" for name in LESIONS)
        return self.fault or f"{', '.join(counts).capitalize()}."

    def __repr__(self) -> str:
        return f"<Segmentation of {self.name}: {self.summary}>"

    def _repr_html_(self) -> str:
        return _html([self], "")

    def _require_usable(self) -> None:
        if self.fault:
            raise DataError(self.fault)


class Segmentations(Sequence[Segmentation]):
    """The results of segmenting, with one `Segmentation` for each photograph."""

    def __init__(self, results: Sequence[Segmentation], index: pd.Index) -> None:
        self._results, self._index = list(results), index

    def __len__(self) -> int:
        return len(self._results)

    @overload
    def __getitem__(self, place: int) -> Segmentation: ...
    @overload
    def __getitem__(self, place: slice) -> list[Segmentation]: ...
    def __getitem__(self, place: int | slice) -> Segmentation | list[Segmentation]:
        return self._results[place]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each photograph, as in photographs.csv, with the input's index."""
        frame = pd.DataFrame([one._row for one in self], self._index, PHOTOGRAPH_COLUMNS)
        types = {name: "Int64" if name in LESIONS else float for name in PHOTOGRAPH_COLUMNS[2:]}
        return frame.astype(types).assign(note=[one.fault for one in self])

    @property
    def lesions(self) -> pd.DataFrame:
        """A row for each lesion of all the photographs, as in lesions.csv."""
        return _lesion_frame([row for one in self for row in one._lesions])

    def __repr__(self) -> str:
        frame = self.to_frame()[["photograph", "status", *LESIONS]]
        return f"{self._summary}\n{frame.to_string(index=False, max_rows=20)}"

    def _repr_html_(self) -> str:
        more = f" The first {_MOST_SHOWN} are shown." * (len(self) > _MOST_SHOWN)
        return _html(self[:_MOST_SHOWN], self._summary + more)

    @property
    def _summary(self) -> str:
        unusable, lesions = sum(bool(one.fault) for one in self), len(self.lesions)
        return f"Photographs: {len(self):,}. Unusable: {unusable:,}. Lesions: {lesions:,}."


def segment_with(
    predictor: SegmenterPredictor, photographs: Photographs, channel_order: ChannelOrder
) -> Segmentations:
    """Segment photographs with this set of segmenters."""
    reader = PhotographReader(channel_order)
    sources: list[ImageSource]
    if isinstance(photographs, str | os.PathLike):
        files = list_photographs(as_path(photographs))
        names, sources = list(map(printable, files)), list(files.values())
        index = pd.Index(names)
    else:
        is_frame = isinstance(photographs, pd.DataFrame)
        index, items = listed(image_column(photographs) if is_frame else photographs)
        sources = [reader.read(item, f"image[{place}]") for place, item in enumerate(items)]
        named = index if isinstance(photographs, Mapping) else sources
        names = list(distinct(printable(str(name)) for name in named))
    pairs = Progress("Segmenting", len(names)).counting(zip(names, sources, strict=True))
    return Segmentations([_segment_one(predictor, *pair) for pair in pairs], index)


def _segment_one(predictor: SegmenterPredictor, name: str, source: ImageSource) -> Segmentation:
    try:
        if isinstance(source, Path) and not os.path.isfile(source):  # noqa: PTH113 (never raises)
            raise DataError(f"{source} does not exist, or is not a file. Correct its name.")
        fundus = load_image(source, predictor.crop, predictor.size)
    except DataError as error:
        return Segmentation(name, printable(str(error)), unusable_row(name))
    segmented = predictor.find(fundus)
    overlay = Image.fromarray(draw_overlay(fundus, segmented))
    overlay.save(content := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return Segmentation(
        name,
        "",
        photograph_row(name, fundus, segmented, predictor),
        list(lesion_rows(name, fundus, segmented.found.lesions)),
        Masks(predictor.masks(segmented), fundus),
        content.getvalue(),
    )


def _lesion_frame(rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=LESION_COLUMNS).astype(
        dict.fromkeys(LESION_COLUMNS[2:], float)
    )


def _html(shown: Sequence[Segmentation], summary: str) -> str:
    pictures = [(one, None if one.fault else data_uri(one.overlay, _SHOWN_SIDE)) for one in shown]
    key = zip(LESIONS, COLOURS, strict=True)
    return render("segmentations.html", summary=summary, shown=pictures, key=key)
