"""Running a shared network on the views that are present."""

from torch import Tensor


class PresentViews:
    """Packs the views that are present into one flat batch, and unpacks the results.

    Absent views never enter the network, so they cannot distort its batch statistics.

    Args:
        present: (eyes, views), false where an eye lacks a view.

    Example:
        >>> views = PresentViews(batch.present)
        >>> vectors = views.unpack(backbone(views.pack(batch.images)))  # (eyes, views, width)
    """

    def __init__(self, present: Tensor) -> None:
        self.present = present
        index = present.flatten().nonzero()[:, 0]
        self._complete = len(index) == present.numel()
        self._empty = len(index) == 0
        # Networks cannot take an empty batch: pass one placeholder, and blank its result.
        self._index = index.new_zeros(1) if self._empty else index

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
