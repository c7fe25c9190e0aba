"""An ONNX model as one message that refers to no file."""

import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend

# The format has no magic number. Writers put the field ir_version first, and one of these fields second.
START = re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
MAX_MESSAGE_BYTES = 2 << 30


def is_onnx_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".onnx" or bool(START.match(file.read(3)))


def read_proto(path: Path) -> Any:
    """Read a file, with the tensors that it keeps in other files of its own folder."""
    import_backend("onnxruntime", f"Running {path}", extra="onnx")
    onnx = import_backend("onnx", f"Reading {path}")
    proto = onnx.load_model_from_string(path.read_bytes())
    size = path.stat().st_size
    for tensor in _external_tensors(proto):
        about = {entry.key: entry.value for entry in tensor.external_data}
        file = _file_beside(path, about["location"])
        offset = int(about.get("offset", 0))
        length = int(about.get("length", file.stat().st_size - offset))
        size += length
        if length < 0 or size > MAX_MESSAGE_BYTES:
            raise cpi.InvalidModelError(
                f"{path} and its tensors are damaged, or larger than the limit of 2 GiB. Run the model in Python, and "
                "pass cpi.explain a function of the rows."
            )
        with file.open("rb") as opened:
            opened.seek(offset)
            tensor.raw_data = opened.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return proto


def self_contained(proto: Any) -> Any:
    """Return a copy of a message that the user holds."""
    if any(True for _ in _external_tensors(proto)):
        raise cpi.InvalidModelError("This ONNX model keeps tensors in other files. Pass the path of its own file.")
    return deepcopy(proto)


def _file_beside(model: Path, location: str) -> Path:
    folder = model.parent.resolve()
    file = (folder / location).resolve()
    if folder not in file.parents or not file.is_file():
        raise cpi.InvalidModelError(
            f"{model} keeps a tensor in {location!r}, which is no file inside its own folder. Copy the model with "
            "all its files, or export it as one file."
        )
    return file


def _external_tensors(message: Any) -> Iterator[Any]:
    """Search every part, since tensors also lie in attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(part)
