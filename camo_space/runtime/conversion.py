"""From a torch module to an ONNX graph. This runs in a process of its own, whose logs it may silence."""

import contextlib
import functools
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch

from camo_space.runtime.sessions import onnxruntime


def write_graph(module: Any, path: Path, *, int8: str | None, half: bool) -> None:
    """Only rewrites that hold on any CPU are stored, so the file can be taken to another machine."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    exported, example = path.with_name("exported.onnx"), module.example()
    varying = {name: {0: "count"} if name in getattr(module, "varying", ()) else None for name in example}
    if half:
        module.register_forward_hook(lambda _, __, outputs: tuple(output.half() for output in outputs))
    with torch.no_grad(), _rows_scaled(module) if int8 == "rows" else contextlib.nullcontext():
        torch.onnx.export(module, (), exported, kwargs=example, dynamic_shapes=varying, opset_version=23, verbose=False)
    folded, options = path.with_name("folded.onnx"), onnxruntime().SessionOptions()
    options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    options.log_severity_level = 3
    onnxruntime().InferenceSession(exported, options, providers=["CPUExecutionProvider"])
    if int8:
        _quantize(folded, path, int8)
    else:
        onnx.save(onnx.load(folded), path)


@contextlib.contextmanager
def _rows_scaled(module: torch.nn.Module) -> Iterator[None]:
    """ONNX Runtime gives a whole input one scale. So each MLP's second layer gets rows of one size, and undoes that."""

    def scaled(layer: torch.nn.Linear, rows: torch.Tensor) -> torch.Tensor:
        sizes = rows.abs().amax(dim=-1, keepdim=True) + 1e-6
        return (rows / sizes) @ layer.weight.T * sizes + (0 if layer.bias is None else layer.bias)

    linear = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    narrowing = [layer for layer in linear if layer.in_features > layer.out_features]
    for layer in narrowing:
        layer.forward = functools.partial(scaled, layer)  # type: ignore[method-assign]
    try:
        yield
    finally:
        # The next network to be converted may share these layers.
        for layer in narrowing:
            del layer.forward


def _quantize(folded: Path, path: Path, int8: str) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # Seven-bit weights, because full-range products overflow on CPUs without VNNI.
    quantize_dynamic(
        folded,
        path,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=_narrowing_layers(folded) if int8 == "widening" else [],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
    )


def _narrowing_layers(path: Path) -> list[str]:
    """Each MLP's second layer. The quantiser renames a Gemm as it turns it into a MatMul."""
    graph = onnx.load(path).graph
    narrowing = {
        weight.name for weight in graph.initializer if len(weight.dims) == 2 and weight.dims[0] > weight.dims[1]
    }
    return [node.name + suffix for node in graph.node if narrowing & set(node.input) for suffix in ("", "_MatMul")]
