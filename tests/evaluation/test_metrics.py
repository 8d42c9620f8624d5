import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space import CamoSpaceError
from camo_space.evaluation.metrics import WRONG_CLASS, s_measure, score_map
from tests.samples import MASK


def stock_scores(levels, truth):
    curves = {"with_dynamic": True, "with_adaptive": False, "with_binary": True}
    handlers = {"iou": sod.IOUHandler(**curves), "f": sod.FmeasureHandler(**curves, beta=0.3)}
    results = {}
    for metric in (sod.Smeasure(), sod.Emeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.FmeasureV2(handlers)):
        metric.step(levels, truth * np.uint8(255))
        results |= metric.get_results()
    plain = {"S": results["sm"], "E": results["em"]["curve"].mean(), "wF": results["wfm"], "MAE": results["mae"]}
    named = {"cSm": plain["S"], "cFw": plain["wF"], "cMAE": plain["MAE"], "cEm": plain["E"]}
    means = {"cF": results["f"]["dynamic"].mean(), "cIoU": results["iou"]["dynamic"].mean()}
    return {**plain, "IoU": results["iou"]["binary"], **named, **means}


@given(st.integers(0, 10**6), st.sampled_from(["patch", "everywhere", "blank"]), st.sampled_from([0, 0.5, 0.9, 1]))
def test_the_scores_are_those_of_pysodmetrics(seed, spread, filled):
    random = np.random.default_rng(seed)
    truth = np.roll(MASK & (random.random(MASK.shape) < filled), random.integers(-8, 8, 2), (0, 1))
    marked = {"patch": np.roll(MASK, random.integers(-8, 8, 2), (0, 1)), "everywhere": 1, "blank": 0}[spread]
    soft = (random.random(MASK.shape) * 0.6 * marked).astype(np.float32)
    expected = stock_scores((soft * 255).astype(np.uint8), truth)
    assert score_map(soft, truth, named_rightly=True) == pytest.approx(expected, abs=1e-9)
    assert s_measure(soft, truth) == pytest.approx(expected["S"])


def test_a_faint_map_is_stretched():
    assert score_map(MASK * 0.1, MASK) == score_map(MASK, MASK)
    assert score_map(MASK, MASK) == pytest.approx({"S": 1, "E": 1, "wF": 1, "MAE": 0, "IoU": 1}, abs=0.005)


def test_a_wrong_name_scores_nothing_but_keeps_the_plain_scores():
    assert score_map(MASK, MASK, named_rightly=False) == score_map(MASK, MASK) | WRONG_CLASS


def test_an_object_on_the_last_row_has_a_score():
    truth = np.zeros((8, 8), bool)
    truth[-1, 2:5] = True
    assert s_measure(truth, truth) == pytest.approx(1)


def test_shapes_must_agree():
    with pytest.raises(CamoSpaceError, match="shape"):
        score_map(MASK.T, MASK)
