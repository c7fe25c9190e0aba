"""ONNX graphs that predict from a table."""

from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from
from cpi_adapters.onnx.forest import ONNXAdapter
from cpi_adapters.onnx.model import model_of
from cpi_adapters.onnx.source import is_onnx_file, read_proto, self_contained


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [ONNXAdapter()]


@cpi.hookimpl
def cpi_open_model(model: Any) -> cpi.Source | None:
    if isinstance(model, Path) and is_onnx_file(model):
        return cpi.Source(model_of(read_proto(model)), name=model.name)
    if descends_from(model, "onnx", "ModelProto"):
        return cpi.Source(model_of(self_contained(model)), name="An ONNX model")
    return None
