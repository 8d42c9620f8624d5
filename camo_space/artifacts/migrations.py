"""Bringing an older config.json up to today's format, in memory. Its file and its tensors stay as they are."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def _from_1(fields: Fields) -> Fields:
    """What version 1 left to constants in the code, version 2 states."""
    constants: dict[str, Fields] = {
        "database": {"kernel_sharpness": 3.0, "linear_weight": 0.1},
        "prompts": {"fit_margin": 0.04, "close_weight": 2.0},
    }
    return constants.get(str(fields.get("kind")), {}) | fields


# Each step leads from its version to the next. The fields are a stranger's, and are validated only afterwards.
STEPS: dict[int, Callable[[Fields], Fields]] = {1: _from_1}


def migrate(fields: Fields) -> Fields:
    while (version := fields["format_version"]) in STEPS:
        fields = STEPS[version](fields) | {"format_version": version + 1}
    return fields
