"""Multi-head attention, after the projections."""

from torch import Tensor
from torch.nn import functional


def attend(q: Tensor, kv: Tensor, heads: int, allowed: Tensor | None = None) -> Tensor:
    """`q` is (n, queries, width), as is the result. `kv` is (n, keys, 2 * width), keys first."""
    q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (q, *kv.chunk(2, dim=2)))
    return functional.scaled_dot_product_attention(q, k, v, allowed).transpose(1, 2).flatten(2)
