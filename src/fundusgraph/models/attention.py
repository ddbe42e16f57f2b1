"""Multi-head attention, after the projections."""

import torch
from torch import Tensor
from torch.nn import functional


def attend(q: Tensor, kv: Tensor, heads: int, allowed: Tensor | None = None) -> Tensor:
    """`q` is (n, queries, width), as is the result. `kv` is (n, keys, 2 * width), keys first."""
    q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (q, *kv.chunk(2, dim=2)))
    if q.is_cpu and q.dtype == torch.bfloat16:
        # On a CPU, torch's kernel takes up to six times as long in bfloat16 as in float32.
        mask = allowed.float() if allowed is not None and allowed.is_floating_point() else allowed
        with torch.autocast("cpu", enabled=False):
            read = functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask)
        read = read.to(q.dtype)
    else:
        read = functional.scaled_dot_product_attention(q, k, v, allowed)
    return read.transpose(1, 2).flatten(2)
