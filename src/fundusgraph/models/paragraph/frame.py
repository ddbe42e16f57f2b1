"""The disc frame: coordinates that do not depend on how the camera was held."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fundusgraph.models.findings import Findings

_FALL_BACK_DIAMETER = 0.1
# One pixel of 1024. A fovea nearer to the disc than this gives no direction.
_LEAST_DISTANCE = 1 / 1024


@dataclass(frozen=True)
class DiscFrame:
    """The disc o is the origin, its diameter d the unit, and u points to the fovea f.

        e = (f - o) / |f - o|,   q = x - o
        u = (q_x e_x + q_y e_y) / d,   v = (q_x e_y - q_y e_x) / d

    Without a disc, o is the picture's centre and d a tenth of its side. Without a fovea, e points
    to the right and f = o.

    Shapes:
        origin, axis:                         (photographs, 2)
        diameter, fovea_distance, confidence: (photographs,); the distance is in diameters
    """

    origin: Tensor
    axis: Tensor
    diameter: Tensor
    fovea_distance: Tensor
    confidence: Tensor

    @classmethod
    def of(cls, findings: Findings) -> Self:
        disc, fovea = findings.disc, findings.fovea
        origin = disc.position.where(disc.found[:, None], 0.5)
        diameter = disc.diameter.where(disc.found, _FALL_BACK_DIAMETER)
        towards = fovea.position - origin
        distance = towards.norm(dim=1)
        aimed = fovea.found & distance.isfinite() & (distance >= _LEAST_DISTANCE)
        right = torch.eye(2, device=towards.device)[0]
        axis = torch.where(aimed[:, None], towards / distance[:, None], right)
        confidence = disc.confidence.where(disc.found, 0)
        return cls(origin, axis, diameter, distance.where(aimed, 0) / diameter, confidence)

    def locate(self, points: Tensor) -> Tensor:
        """From (x, y) to (u, v), both (photographs, points, 2)."""
        qx, qy = ((points - self.origin[:, None]) / self.diameter[:, None, None]).unbind(2)
        ex, ey = self.axis[:, None].unbind(2)
        return torch.stack([qx * ex + qy * ey, qx * ey - qy * ex], dim=2)
