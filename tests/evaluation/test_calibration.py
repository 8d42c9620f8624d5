import numpy as np

from camo_space.artifacts.manifests import Calibration
from camo_space.evaluation.calibration import fit_calibration


def test_calibration_separates_the_sides_and_needs_a_sample():
    random, default = np.random.default_rng(0), Calibration(midpoint=0.5, slope=10)
    positives, negatives = random.normal(0.9, 0.05, 50).tolist(), random.normal(0.6, 0.05, 50).tolist()
    curve = fit_calibration(positives, negatives, default, miss_cost=1)
    assert curve.confidence(0.6) < 0.2 < 0.8 < curve.confidence(0.9)
    assert fit_calibration(positives, negatives[:2], default, miss_cost=1) is default
