"""Checks for the authors of adapters."""

from cpi_engine.models import native_inputs, native_leaves, native_predict
from cpi_engine.testing.conformance import check_adapter

__all__ = ["check_adapter", "native_inputs", "native_leaves", "native_predict"]
