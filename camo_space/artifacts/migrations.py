"""Bringing an older config.json up to today's format, in memory. Its file and its tensors stay as they are."""

import contextlib
from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]

# How much lower the midpoint lies when a segmenter is calibrated again for one look. Measured on the bundled ones.
RECHECK_LIFT = 1.7


def _from_1(fields: Fields) -> Fields:
    """What version 1 left to constants in the code, version 2 states."""
    constants: dict[str, Fields] = {
        "database": {"kernel_sharpness": 3.0, "linear_weight": 0.1},
        "prompts": {"fit_margin": 0.04, "close_weight": 2.0},
    }
    return _without_recheck(constants.get(str(fields.get("kind")), {}) | fields)


def _without_recheck(fields: Fields) -> Fields:
    """0.2.0 took the stronger of two looks at a doubtful photo as its evidence, and calibrated segmenters for that."""
    design, curve = fields.get("design"), fields.get("calibration")
    if not isinstance(design, dict) or "rechecks" not in design:
        return fields
    if design["rechecks"] and isinstance(curve, dict) and curve.get("negatives"):
        with contextlib.suppress(KeyError, TypeError):
            fields = fields | {"calibration": curve | {"midpoint": curve["midpoint"] - RECHECK_LIFT}}
    return fields | {"design": {name: value for name, value in design.items() if name != "rechecks"}}


# Each step leads from its version to the next. The fields are a stranger's, and are validated only afterwards.
STEPS: dict[int, Callable[[Fields], Fields]] = {1: _from_1}


def migrate(fields: Fields) -> Fields:
    while (version := fields["format_version"]) in STEPS:
        fields = STEPS[version](fields) | {"format_version": version + 1}
    return fields
