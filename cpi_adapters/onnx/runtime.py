"""Running a graph with onnxruntime: a table's columns as its inputs, and the output that holds the prediction."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend
from cpi_adapters.onnx.graph import PASSING, Graph, attribute_like

ONLY_FATAL_MESSAGES = 4


@dataclass(frozen=True)
class Input:
    """`row_shape` is that of one row, with -1 for an open size. `batch` is the number of rows, if that is fixed.

    `labels` are those that the encoders of an input of text know.
    """

    name: str
    dtype: np.dtype
    row_shape: tuple[int, ...]
    batch: int | None
    has_row_axis: bool = True
    labels: tuple[str, ...] = ()

    @property
    def width(self) -> int | None:
        return None if -1 in self.row_shape else math.prod(self.row_shape)

    def tensor(self, columns: Any) -> np.ndarray:
        """Convert this input's columns of a frame or an array. The rows stay on the first axis."""
        if self.dtype.kind == "O":
            cells = np.column_stack([_as_text(column, self.labels) for _, column in pd.DataFrame(columns).items()])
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
    inputs = [_read_input(each, is_alone=len(described) == 1) for each in described]
    return [replace(each, labels=_known_labels(graph, each)) for each in inputs]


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


def _as_text(column: pd.Series, known: tuple[str, ...]) -> np.ndarray:
    """Spell each cell as an encoder lists it. Otherwise a whole number has no point, and a missing value is empty."""

    def spelt(cell: Any) -> str:
        if pd.isna(cell):
            spellings = [str(cell), "nan", "None", ""]
        elif isinstance(cell, int | float) and not isinstance(cell, bool) and float(cell).is_integer():
            spellings = [str(cell), str(float(cell)), str(int(cell))]
        else:
            return str(cell)
        return next((spelling for spelling in spellings if spelling in known), spellings[-1])

    codes, labels = pd.factorize(column)
    texts = np.array([*map(spelt, labels.tolist()), ""], object)[codes]
    texts[codes < 0] = [spelt(cell) for cell in column[codes < 0]]
    return texts


def _known_labels(graph: Graph, given: Input) -> tuple[str, ...]:
    if given.dtype.kind != "O":
        return ()
    reached, labels = {given.name}, []
    for node in graph.proto.graph.node:
        if node.input and node.input[0] in reached:
            if node.op_type in (*PASSING, "Gather", "ArrayFeatureExtractor"):
                reached.update(node.output)
            elif (known := attribute_like(node, "cats_strings", "keys_strings")) is not None:
                labels += known.tolist()
    return tuple(label for label in dict.fromkeys(labels) if label)


@dataclass(frozen=True)
class GraphOutputs:
    """`scores` hold fractions or a map from classes to them. `labels` hold whole numbers or text."""

    scores: tuple[str, ...]
    labels: tuple[str, ...]

    @classmethod
    def of(cls, graph: Graph) -> "GraphOutputs":
        from onnx import TensorProto

        # A map has no element type of its own.
        fractions = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.UNDEFINED)
        types = {each.name: each.type.tensor_type.elem_type for each in graph.proto.graph.output}
        if not types:
            raise cpi.InvalidModelError("This ONNX graph has no output. Export the model again.")
        scores = tuple(name for name, kind in types.items() if kind in fractions)
        return cls(scores, tuple(name for name in types if name not in scores))

    @property
    def default(self) -> str | None:
        """Return the output that is plainly the prediction, if there is one."""
        choices = [name for name in self.scores if "prob" in name.lower()] or self.scores or self.labels
        return choices[0] if len(choices) == 1 else None

    def choose(self, wanted: str | None) -> str:
        name, names = wanted or self.default, [*self.scores, *self.labels]
        if name is None or name not in names:
            raise cpi.CPIError(
                f"The ONNX graph has the outputs {names}. Name the one that holds the prediction, as in "
                f"cpi.open_model(path, output={names[0]!r}), or --option output={names[0]}."
            )
        return name


def read_classes(graph: Graph, outputs: GraphOutputs) -> list[Any] | None:
    """Return the classes of a graph with one prediction, or None if it names none."""
    if outputs.default is None or len(outputs.labels) > 1:
        return None
    node = graph.producers.get(outputs.default)
    if node is not None and node.op_type == "ZipMap":
        return np.asarray(attribute_like(node, "classlabels_")).tolist()
    for node in graph.upstream(outputs.labels[0] if outputs.labels else outputs.default):
        if node.op_type not in PASSING:
            classes = _classes_of(graph, node, has_scores=bool(outputs.scores))
            return None if classes is None or classes.size < 2 else classes.ravel().tolist()
    return None


def _classes_of(graph: Graph, node: Any, has_scores: bool) -> np.ndarray | None:
    """Read the node that makes the labels. Bare positions among scores are left for y to name."""
    if node.op_type.endswith("Classifier"):
        return attribute_like(node, "classlabels_")
    if not any(each.op_type == "ArgMax" for each in graph.upstream(node.output[0])):
        return None
    if node.op_type in ("ArrayFeatureExtractor", "Gather"):
        return graph.constant(node.input[0])
    if node.op_type == "LabelEncoder":
        labels, positions = attribute_like(node, "values_"), attribute_like(node, "keys_")
        return None if labels is None or positions is None else labels[np.argsort(positions)]
    return np.arange(_width_of(graph, node.input[0])) if node.op_type == "ArgMax" and not has_scores else None


def _width_of(graph: Graph, name: str) -> int:
    from onnx.shape_inference import infer_shapes

    inferred = infer_shapes(graph.proto).graph
    shapes = [each.type.tensor_type.shape.dim for each in (*inferred.input, *inferred.value_info) if each.name == name]
    return shapes[0][-1].dim_value if shapes and shapes[0] else 0


class Runtime:
    """Holds a graph and its session. The columns of a table fill the inputs in their order."""

    def __init__(self, proto: Any) -> None:
        self.session = _start_session(proto)
        self.graph = Graph(proto)
        self.inputs, self.outputs = read_inputs(self.graph), GraphOutputs.of(self.graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.graph.proto,)  # a session cannot be pickled

    def run(self, X: Any, output: str) -> np.ndarray:
        """Return an output as rows by columns."""
        tensors, n_rows = self._tensors(X), np.shape(X)[0]
        batch = max(each.batch or 0 for each in self.inputs)
        if not batch:
            return self._run_batch(tensors, output, n_rows)
        answers = []
        for start in range(0, n_rows, batch):
            rows = np.minimum(np.arange(start, start + batch), n_rows - 1)  # the last row fills a short batch
            answers.append(self._run_batch([tensor[rows] for tensor in tensors], output, batch))
        return np.concatenate(answers)[:n_rows]

    def _tensors(self, X: Any) -> list[np.ndarray]:
        if hasattr(X, "toarray"):
            X = X.toarray()
        elif not isinstance(X, pd.DataFrame):
            X = X.to_pandas() if hasattr(X, "to_pandas") else np.asarray(X)
        if len(self.inputs) == 1:
            return [self.inputs[0].tensor(X)]
        cells = X.iloc if isinstance(X, pd.DataFrame) else X
        edges = np.cumsum([0, *(each.width for each in self.inputs)])
        return [each.tensor(cells[:, edges[at] : edges[at + 1]]) for at, each in enumerate(self.inputs)]

    def _run_batch(self, tensors: list[np.ndarray], output: str, n_rows: int) -> np.ndarray:
        pairs = zip(self.inputs, tensors, strict=True)
        feed = {each.name: tensor if each.has_row_axis else tensor[0, ...] for each, tensor in pairs}
        answer = np.asarray(self.session.run([output], feed)[0])
        is_flat = answer.squeeze().ndim < 2 and answer.size % n_rows == 0
        if not is_flat and answer.shape[:1] != (n_rows,):
            raise cpi.DataMismatchError(
                f"For {n_rows} rows the graph's output {output!r} has shape {answer.shape}. Run the graph in Python, "
                "and pass cpi.explain a function that returns a prediction for each row."
            )
        return answer.reshape(n_rows, -1)


def _start_session(proto: Any) -> Any:
    """Start from bytes, on the CPU, with no library of custom operators. So the graph can reach no file or code."""
    onnxruntime = import_backend("onnxruntime", "Running an ONNX model", extra="onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the engine has its own workers
    options.log_severity_level = ONLY_FATAL_MESSAGES
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(
            _without_maps(proto).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            enable_fallback=0,
            read_config_from_model=0,
        )
    except Exception as error:
        raise cpi.InvalidModelError(
            f"onnxruntime {onnxruntime.__version__} cannot run this graph ({error!s:.300}). If it is not damaged, "
            "upgrade onnxruntime. If it has custom operators, which are never loaded here, run it in Python and pass "
            "cpi.explain a function of the rows."
        ) from error


def _without_maps(proto: Any) -> Any:
    """Let probabilities stay a tensor, since a dict for each row takes longer to make than most predictions."""
    from onnx import TensorProto, helper

    copy = deepcopy(proto)
    outputs = {each.name: each for each in copy.graph.output}
    for node in copy.graph.node:
        if node.op_type == "ZipMap" and (name := node.output[0]) in outputs:
            node.CopyFrom(helper.make_node("Identity", node.input, [name]))
            outputs[name].CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
            if not any(each.domain in ("", "ai.onnx") for each in copy.opset_import):
                copy.opset_import.append(helper.make_opsetid("", 13))
    return copy
