"""A method's answer, before corrections and before it is split into objects."""

from dataclasses import dataclass, field, replace

import numpy as np

from camo_space.imaging.views import PLAIN, View
from camo_space.results import Stages

# The side of a soft map: about as fine as SAM outlines a close view.
CANVAS = 640


@dataclass(frozen=True, eq=False)
class Draft:
    soft_map: np.ndarray
    """Square, in 0..1, over the whole photo."""
    confidence: float
    stages: Stages = field(default_factory=Stages)
    close: View = PLAIN
    """What SAM was shown."""


def blended(main: Draft, other: Draft) -> Draft:
    """Each map counts by its confidence, so that one which saw nothing cannot halve what the other found."""
    total = main.confidence + other.confidence
    share = other.confidence / total if total else 0.5
    return replace(main, soft_map=main.soft_map + share * (other.soft_map - main.soft_map), confidence=total / 2)
