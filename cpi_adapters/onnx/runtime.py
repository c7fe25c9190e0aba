"""Running a graph on a table, with onnxruntime."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import import_backend
from cpi_adapters.onnx.graph import Graph
from cpi_adapters.onnx.inputs import read_inputs
from cpi_adapters.onnx.outputs import Outputs

ONLY_FATAL_MESSAGES = 4


class Runtime:
    """Holds a graph and its session. The columns of a table fill the inputs in their order."""

    def __init__(self, proto: Any) -> None:
        self.session = _start_session(proto)
        self.graph = Graph(proto)
        self.inputs, self.outputs = read_inputs(self.graph), Outputs.of(self.graph)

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
