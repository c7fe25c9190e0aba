"""A graph's inputs, and the columns of a table as their tensors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.onnx.graph import PASSING, Graph, attribute_like


@dataclass(frozen=True)
class Input:
    """`row_shape` is that of one row, with -1 for an open size. `batch` is the number of rows, if that is fixed."""

    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    batch: int | None
    has_row_axis: bool = True

    @property
    def width(self) -> int | None:
        return None if -1 in self.row_shape else math.prod(self.row_shape)

    def tensor(self, columns: Any) -> np.ndarray:
        """Convert this input's columns of a frame or an array. The rows stay on the first axis."""
        if self.dtype.kind == "O":
            cells = np.column_stack([_as_text(column) for _, column in pd.DataFrame(columns).items()])
        else:
            cells = self._as_numbers(columns)
        return cells.reshape(len(cells), *self.row_shape)

    def _as_numbers(self, columns: Any) -> np.ndarray:
        if isinstance(columns, pd.DataFrame) and not all(dtype == self.dtype for dtype in columns.dtypes):
            columns = columns.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            cells = np.ascontiguousarray(columns, self.dtype)
        if self.dtype.kind != "f" and not np.array_equal(cells, columns):
            raise cpi.DataMismatchError(
                f"The graph's input {self.name!r} takes {self.dtype}, but X holds fractions or missing values there. "
                "Pass the values that the model was fitted on."
            )
        return cells


def read_inputs(graph: Graph) -> list[Input]:
    described = [each for each in graph.proto.graph.input if each.name not in graph.initializers]
    if not described or not all(each.type.HasField("tensor_type") for each in described):
        raise cpi.UnsupportedModelError(
            "This ONNX graph does not take tensors, so it cannot be given a table. Run it in Python, and pass "
            "cpi.explain a function of the rows."
        )
    return [_read_input(each, is_alone=len(described) == 1) for each in described]


def _read_input(described: Any, is_alone: bool) -> Input:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = described.type.tensor_type
    dtype = np.dtype(tensor_dtype_to_np_dtype(tensor.elem_type))
    sizes = [each.dim_value if each.dim_value > 0 else -1 for each in tensor.shape.dim]
    sizes = sizes if tensor.HasField("shape") else [-1, -1]
    if not sizes or (is_alone and len(sizes) == 1 and sizes[0] > 1):  # one row, and no axis for more
        return Input(described.name, dtype, tuple(sizes), batch=1, has_row_axis=False)
    row_shape = [size if is_alone else abs(size) for size in sizes[1:]]
    while row_shape.count(-1) > 1:
        row_shape[row_shape.index(-1)] = 1
    return Input(described.name, dtype, tuple(row_shape), batch=None if sizes[0] == -1 else sizes[0])


def _as_text(column: pd.Series) -> np.ndarray:
    """Write a whole number without a point, and a missing value as the empty text that exporters use for one."""
    codes, labels = pd.factorize(column)
    texts = [str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in labels.tolist()]
    return np.array([*texts, ""], object)[codes]


def known_labels(graph: Graph, given: Input) -> list[str]:
    """List the labels that the encoders of an input of text know."""
    if given.dtype.kind != "O":
        return []
    reached, labels = {given.name}, []
    for node in graph.proto.graph.node:
        if node.input and node.input[0] in reached:
            if node.op_type in (*PASSING, "Gather", "ArrayFeatureExtractor"):
                reached.update(node.output)
            elif (known := attribute_like(node, "cats_strings", "keys_strings")) is not None:
                labels += known.tolist()
    return [label for label in dict.fromkeys(labels) if label]
