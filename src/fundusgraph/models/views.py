"""Running a shared network on the views that are present."""

from typing import Self

from torch import Tensor

from fundusgraph.models.base import Batch


class PresentViews:
    """Packs the views that are present into one flat batch, and unpacks the results.

    Absent views never enter the network, so they cannot distort its batch statistics.

    Args:
        present: (eyes, views), false where an eye lacks a view.
        count: How many are present. Without it, the host waits for the device to count them.

    Example:
        >>> views = PresentViews.of(batch)
        >>> vectors = views.unpack(backbone(views.pack(batch.images)))  # (eyes, views, width)
    """

    def __init__(self, present: Tensor, count: int | None = None) -> None:
        self.present = present
        count = int(present.sum()) if count is None else count
        self._complete, self._empty = count == present.numel(), count == 0
        # Networks cannot take an empty batch: pass one placeholder, and blank its result.
        self._index = (~present).flatten().byte().argsort(stable=True)[: max(count, 1)]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """The views that are present in a batch, counted on the host."""
        return cls(batch.present, int(batch.host.present.sum()))

    def pack(self, by_eye: Tensor) -> Tensor:
        """From (eyes, views, ...) to (photographs, ...), without the absent views."""
        flat = by_eye.flatten(0, 1)
        return flat if self._complete else flat[self._index]

    def unpack(self, packed: Tensor) -> Tensor:
        """From (photographs, ...) to (eyes, views, ...), with zeros for absent views."""
        if not self._complete:
            blank = packed.new_zeros(self.present.numel(), *packed.shape[1:])
            packed = blank.index_copy(0, self._index, packed * 0 if self._empty else packed)
        return packed.unflatten(0, self.present.shape)
