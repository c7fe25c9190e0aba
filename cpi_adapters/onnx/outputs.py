"""Which of a graph's outputs holds the prediction, and which classes that is of."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.onnx.graph import PASSING, Graph, attribute_like


@dataclass(frozen=True)
class Outputs:
    """`scores` hold fractions or a map from classes to them. `labels` hold whole numbers or text."""

    scores: tuple[str, ...]
    labels: tuple[str, ...]

    @classmethod
    def of(cls, graph: Graph) -> "Outputs":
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


def read_classes(graph: Graph, outputs: Outputs) -> list[Any] | None:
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
