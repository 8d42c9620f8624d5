"""Fitting the curve that turns a method's evidence into `confidence`."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.optimize import minimize

from camo_space.artifacts.manifests import Calibration
from camo_space.imaging.crops import EMPTY_CROP_SIDE, empty_crop, holding_crop
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, View

# With fewer crops than this the default curve is the better guess.
LEAST_NEGATIVES = 5
# Keeps the slope finite when the two sides do not overlap.
SHRINKAGE = 0.5


def evidence_sample(
    pairs: Iterable[tuple[Scene, np.ndarray]], evidence: Callable[[Scene, View], float]
) -> tuple[list[float], list[float]]:
    """Evidence with and without an object.

    Object-free crops stand in for empty photos. Each comes with a crop of the same size that holds the object,
    so that being a crop is no sign of being empty.
    """
    positives: list[float] = []
    negatives: list[float] = []
    for scene, mask in pairs:
        (positives if mask.any() else negatives).append(evidence(scene, PLAIN))
        if crop := empty_crop(mask, min(EMPTY_CROP_SIDE, min(mask.shape) // 2)):
            negatives.append(evidence(scene, View(crop)))
            positives.append(evidence(scene, View(holding_crop(mask, crop))))
    return positives, negatives


def fit_calibration(
    positives: Sequence[float],
    negatives: Sequence[float],
    default: Calibration,
    *,
    miss_cost: float,
    default_worth: int = 0,
) -> Calibration:
    """Logistic regression with the two sides weighted equally, a missed object counting `miss_cost` times.

    A small sample is noisy, so the default's midpoint counts as much as `default_worth` negatives.
    """
    if len(negatives) < LEAST_NEGATIVES or not positives:
        return default
    present, absent = np.array(positives), np.array(negatives)
    both = np.concatenate([present, absent])

    def loss(curve: np.ndarray) -> float:
        midpoint, slope = curve
        missed = np.logaddexp(0, -slope * (present - midpoint)).mean()
        invented = np.logaddexp(0, slope * (absent - midpoint)).mean()
        return miss_cost * missed + invented + SHRINKAGE * (slope * both.std()) ** 2 / len(both)

    bounds = [(both.min(), both.max()), (default.slope / 10, default.slope * 10)]
    midpoint, slope = minimize(loss, [np.median(both), default.slope], bounds=bounds).x
    midpoint = np.average([midpoint, default.midpoint], weights=[len(negatives), default_worth])
    return Calibration(midpoint=midpoint, slope=slope, positives=len(positives), negatives=len(negatives))
