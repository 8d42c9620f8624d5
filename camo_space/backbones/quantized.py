"""A torch module exported to ONNX with int8 weights, prepared once and kept in the user's cache."""

import hashlib
import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import nn
from tqdm import tqdm

from camo_space.files import cache_folder

# ONNX Runtime reports usage to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Raise this when an exported network or the recipe below changes, so that old files are not used.
EXPORT_VERSION = 1
# The query size is an option, so the number of sessions needs a bound.
OPEN_SESSIONS = 8

_sessions: dict[tuple[str, int], Any] = {}
_opening = threading.Lock()


def int8_session(key: str, network: Callable[[], nn.Module], size: int, outliers: bool) -> Any:
    # A session's threads do not survive a fork, so each process opens its own.
    name = (key, os.getpid())
    if (session := _sessions.get(name)) is not None:
        return session
    with _opening:
        if name not in _sessions:
            if len(_sessions) >= OPEN_SESSIONS:
                del _sessions[next(reversed(_sessions))]
            _sessions[name] = _open(_prepared(key, network, size, outliers))
        return _sessions[name]


def _prepared(key: str, network: Callable[[], nn.Module], size: int, outliers: bool) -> Path:
    digest = hashlib.sha256(f"{key}/{EXPORT_VERSION}".encode()).hexdigest()[:24]
    path = cache_folder() / "int8" / f"{digest}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            if not path.exists():
                with tqdm(bar_format="Converting a model for this CPU, once...", leave=False, disable=None):
                    _export(network(), size, outliers, Path(scratch)).replace(path)
    return path


def _export(network: nn.Module, size: int, outliers: bool, scratch: Path) -> Path:
    import onnxruntime
    from onnxruntime.quantization import QuantType, quantize_dynamic

    exported, folded, quantized = (scratch / f"{stage}.onnx" for stage in ("exported", "folded", "quantized"))
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            example = (torch.zeros(1, 3, size, size),)
            torch.onnx.export(network, example, exported, input_names=["pixels"], opset_version=23, verbose=False)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        options.log_severity_level = 3
        onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])
        # Seven-bit weights, because full-range products overflow on CPUs without VNNI.
        quantize_dynamic(
            folded,
            quantized,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=_narrowing_layers(folded) if outliers else [],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )
    finally:
        logging.disable(disabled)
    return quantized


def _narrowing_layers(path: Path) -> list[str]:
    """Each MLP's second layer. The quantiser renames a Gemm as it turns it into a MatMul."""
    import onnx

    graph = onnx.load(path).graph
    narrowing = {
        weight.name for weight in graph.initializer if len(weight.dims) == 2 and weight.dims[0] > weight.dims[1]
    }
    return [node.name + suffix for node in graph.node if narrowing & set(node.input) for suffix in ("", "_MatMul")]


def _open(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    # Idle workers would otherwise spin on the cores that the next network needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
