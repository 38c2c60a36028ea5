"""Quadrants is a fork of Taichi, and runs the kernels that are written for that."""

import importlib
import sys


def contender(device):
    """In a process of its own, so nothing else sees the other name."""
    for module in ("", ".math"):
        sys.modules[f"taichi{module}"] = importlib.import_module(f"quadrants{module}")
    return importlib.import_module("benchmarks.contenders.with_taichi").Taichi(device)
