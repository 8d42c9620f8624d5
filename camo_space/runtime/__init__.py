"""Runs a network on NumPy arrays, through ONNX Runtime or torch, and converts and caches it.

Each network is written once, as a torch module, in a `modules` file or package. Only those, `eager` and `conversion`
import torch, and a CPU needs none of them once its networks are converted.
"""
