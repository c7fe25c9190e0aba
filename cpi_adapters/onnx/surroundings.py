"""What a graph does before and after its tree ensemble, where that is simple enough for a forest."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cpi_adapters.lineage import unsupported
from cpi_adapters.onnx.ensemble import Ensemble
from cpi_adapters.onnx.graph import PASSING, Graph, attributes
from cpi_adapters.onnx.runtime import Input

LINKS_OF_TRANSFORMS: dict[str, Any] = {"NONE": "identity", "LOGISTIC": "logistic", "SOFTMAX": "softmax"}
LINKS_OF_OPERATORS = {"Exp": "exp", "Sigmoid": "logistic", "Softmax": "softmax"}
FLOAT, DOUBLE = 1, 11  # as ONNX numbers its types


class TensorColumns(NamedTuple):
    """For each column of a tensor: its position in the table, and whether it has been rounded to float32."""

    positions: np.ndarray
    are_rounded: np.ndarray


@dataclass(frozen=True)
class Formula:
    """The prediction is link(base + scale × the sum of the leaves' weights)."""

    link: Any
    scale: float
    base: np.ndarray


def columns_behind(graph: Graph, inputs: list[Input], name: str) -> TensorColumns:
    """Follow a tensor back to the table, through operators that only pick, join or widen columns."""
    start = 0
    for each in inputs:
        if each.width is None or len(each.row_shape) > 1:
            raise unsupported("This ONNX graph does not say how many columns it takes.")
        if each.name == name and each.dtype.name in ("float32", "float64", "int32", "int64", "bool"):
            return TensorColumns(start + np.arange(each.width), np.full(each.width, each.dtype == np.float32))
        start += each.width
    node = graph.producers.get(name)
    kind, settings = (node.op_type, attributes(node)) if node is not None else ("constant or text", {})
    if node is None or kind not in (*PASSING, "Concat", "Gather", "ArrayFeatureExtractor"):
        raise unsupported(f"This ONNX graph changes its columns before the trees ({kind}).")
    if kind == "Concat":
        parts = [columns_behind(graph, inputs, part) for part in node.input]
        return TensorColumns(*map(np.concatenate, zip(*parts, strict=True)))
    columns = columns_behind(graph, inputs, node.input[0])
    if kind in PASSING and settings.get("to", FLOAT) in (FLOAT, DOUBLE):
        return columns._replace(are_rounded=columns.are_rounded | (settings.get("to") == FLOAT))
    if kind in PASSING or (picked := graph.constant(node.input[1])) is None:
        raise unsupported(f"This ONNX graph changes its columns before the trees ({kind}).")
    return TensorColumns(columns.positions[picked.ravel()], columns.are_rounded[picked.ravel()])


def formula_behind(graph: Graph, ensemble_node: Any, ensemble: Ensemble, name: str) -> Formula:
    """Follow an output back to the ensemble, through constant factors and terms, and at most one link."""
    if name == ensemble_node.output[-1]:
        return _own_formula(ensemble)
    node = graph.producers[name]
    constants = [constant for each in node.input if (constant := graph.constant(each)) is not None]
    computed = [each for each in node.input if graph.constant(each) is None]
    if len(computed) == 1 and node is not ensemble_node:
        formula = formula_behind(graph, ensemble_node, ensemble, computed[0])
        if node.op_type in (*PASSING, "ZipMap"):
            return formula
        if node.op_type in LINKS_OF_OPERATORS and formula.link == "identity":
            return replace(formula, link=LINKS_OF_OPERATORS[node.op_type])
        if node.op_type == "Add" and formula.link == "identity" and constants[0].size in (1, formula.base.size):
            return replace(formula, base=formula.base + constants[0].ravel())
        is_factor = node.op_type == "Mul" or (node.op_type == "Div" and node.input[0] == computed[0])
        if is_factor and constants[0].size == 1 and (number := float(constants[0].item())) > 0:
            factor = number if node.op_type == "Mul" else 1 / number
            if formula.link == "identity":
                return Formula("identity", factor * formula.scale, factor * formula.base)
            if formula.link == "exp":
                return replace(formula, base=formula.base + np.log(factor))
    raise unsupported(f"This ONNX graph changes the sum of its trees in a way that a Forest cannot ({node.op_type}).")


def _own_formula(ensemble: Ensemble) -> Formula:
    if ensemble.aggregate not in ("SUM", "AVERAGE") or ensemble.transform not in LINKS_OF_TRANSFORMS:
        raise unsupported(f"A Forest cannot combine its trees by {ensemble.aggregate} and {ensemble.transform}.")
    scale = 1 / len(ensemble.roots) if ensemble.aggregate == "AVERAGE" else 1.0
    base = np.zeros(ensemble.weights.shape[1]) + (0 if ensemble.base is None else ensemble.base)
    return Formula(LINKS_OF_TRANSFORMS[ensemble.transform], scale, base)
