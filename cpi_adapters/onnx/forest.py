"""The forest of a graph that is only a tree ensemble."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.gradient_trees.native import with_complements
from cpi_adapters.lineage import reading_trees, unsupported
from cpi_adapters.onnx.ensemble import LEAF, OPERATORS, Ensemble, read_ensemble
from cpi_adapters.onnx.model import ONNXModel, ONNXScorer, are_shares
from cpi_adapters.onnx.surroundings import LINKS_OF_TRANSFORMS, Formula, columns_behind, formula_behind
from cpi_adapters.onnx.trees import EnsembleReader

N_PROBES = 500
NO_BAGS = "An ONNX graph does not store which rows its trees were grown on."
TAKEN_AS_BOOSTED = (
    "This ONNX graph adds up its trees, as a boosted model does, so none can be scored alone. If it is a random "
    "forest, say so with cpi.open_model(path, bagged=True), or --option bagged=true."
)


class ONNXAdapter:
    """ONNX files of any model that predicts from a table"""

    name = "onnx"

    def accepts(self, model: Any) -> bool:
        return isinstance(model, ONNXModel)

    def load(
        self,
        model: ONNXModel,
        training: cpi.Training | None,
        *,
        output: str | None = None,
        logits: bool = False,
        bagged: bool | None = None,
    ) -> cpi.Forest:
        if logits not in (True, False) or bagged not in (True, False, None):
            raise cpi.CPIError("The options logits and bagged are True or False. The command takes true or false.")
        chosen = model.runtime.outputs.choose(output)
        if logits:
            raise unsupported("With logits=True, an ONNX graph is not read as trees.")
        with reading_trees("ONNX"):
            return read_forest(model, chosen, bagged)

    def native_predict(self, model: ONNXModel, X: Any, *, output: str | None = None, logits: bool = False) -> Any:
        from scipy.special import expit, softmax

        if not logits:
            return model.answer(X, output)
        scores = model.answer(X, output).astype(np.float64)
        # For two classes, ONNX's own classifiers give one logit twice, as -s and s.
        is_classifier = any(node.op_type.endswith("Classifier") for node in model.runtime.graph.proto.graph.node)
        if is_classifier and isinstance(model, ONNXScorer) and len(model.classes_) == 2:
            scores = model.decision_function(X).astype(np.float64)[:, None]
        return softmax(scores, axis=1) if scores.shape[1] > 1 else with_complements(expit(scores))


def read_forest(model: ONNXModel, output: str, bagged: bool | None) -> cpi.Forest:
    graph = model.runtime.graph
    nodes = [node for node in graph.upstream(output) if node.op_type in OPERATORS]
    if len(nodes) != 1:
        raise unsupported("This ONNX graph is not one tree ensemble.")
    columns = columns_behind(graph, model.runtime.inputs, nodes[0].input[0])
    ensemble = read_ensemble(nodes[0])
    formula = formula_behind(graph, nodes[0], ensemble, output)
    reader = EnsembleReader(ensemble, columns)
    features, trees = _features(model, reader), reader.trees()
    probes = _probes(model, reader)
    expected = model.answer(probes, output)
    targets = _targets(model, expected)
    has_classes = targets[0].classes is not None
    if bagged is None:
        is_named_forest = graph.proto.producer_name == "skl2onnx" and nodes[0].name.startswith("TreeEnsemble")
        bagged = _is_mean_of_trees(ensemble, formula, has_classes, is_named_forest)
    if bagged:
        trees = _predicting_alone(trees, formula, has_classes)
        candidates = [cpi.Forest(features=features, trees=trees, targets=targets, bag_advice=NO_BAGS)]
    else:
        candidates = _sums(features, trees, targets, formula)
    for forest in candidates:
        if _agree(forest.predict(probes), expected, len(trees)):
            return forest
    raise unsupported("The trees of this ONNX graph, as they are read here, do not give the runtime's prediction.")


def _features(model: ONNXModel, reader: EnsembleReader) -> list[cpi.Feature]:
    if any(each.dtype.kind == "O" for each in model.runtime.inputs):
        raise unsupported("This ONNX graph takes text.")
    dtypes = [each.dtype for each in model.runtime.inputs for _ in range(each.width or 0)]
    names = getattr(model, "feature_names_in_", [None] * len(dtypes))
    coded = set(reader.feature[list(reader.members)].tolist())
    return [
        cpi.Feature(name=name, coded=at in coded, refuses_missing=dtype.kind != "f")
        for at, (name, dtype) in enumerate(zip(names, dtypes, strict=True))
    ]


def _targets(model: ONNXModel, answer: np.ndarray) -> list[cpi.Target]:
    classes = getattr(model, "classes_", None)
    if classes is None:
        is_classifier = answer.shape[1] > 1 and are_shares(answer)
        return [cpi.Target.numbered(answer.shape[1])] if is_classifier else [cpi.Target()] * answer.shape[1]
    if not are_shares(answer) or not 1 < answer.shape[1] == len(classes):
        raise unsupported("The scores of this ONNX classifier are no probabilities.")
    return [cpi.Target(classes=tuple(classes))]


def _is_mean_of_trees(ensemble: Ensemble, formula: Formula, has_classes: bool, is_named_forest: bool) -> bool:
    """Look for a sign of a random forest, since a sum of trees does not show how they were grown.

    The signs are a division by their number, leaves that hold class shares, and no start where the exporter of
    scikit-learn's models gives every boosted one a start.
    """
    if formula.link != "identity" or formula.base.any():
        return False
    divides = np.isclose(formula.scale * len(ensemble.roots), 1)
    return bool(divides or (has_classes and ensemble.weights.min() >= 0) or (is_named_forest and ensemble.base is None))


def _predicting_alone(trees: list[cpi.Tree], formula: Formula, has_classes: bool) -> list[cpi.Tree]:
    """Put each tree on the scale of the prediction, which is then their mean."""
    if formula.link != "identity":
        raise cpi.CPIError(
            f"The trees of this ONNX graph pass through the link {formula.link!r}, so their leaves hold no "
            "predictions. Leave out bagged, and use cpi.explain (cpi explain)."
        )
    n_trees = Counter(tree.outputs for tree in trees)
    scaled = []
    for tree in trees:
        base = formula.base if tree.outputs is None else formula.base[list(tree.outputs)]
        value, outputs = base + formula.scale * n_trees[tree.outputs] * tree.value, tree.outputs
        if has_classes:  # float32 would otherwise break ties, and leave a pure leaf short of 1
            value = value.round(6)
        if has_classes and len(formula.base) == 1:
            value, outputs = with_complements(value), None
        scaled.append(tree.replace(value=value, outputs=outputs))
    return scaled


def _sums(
    features: list[cpi.Feature], trees: list[cpi.Tree], targets: list[cpi.Target], formula: Formula
) -> list[cpi.Forest]:
    """Return a forest for the graph's link, and then for the others, since onnxruntime may mistake it."""
    scaled = [tree.replace(value=formula.scale * tree.value) for tree in trees]
    forests = []
    for link in dict.fromkeys([formula.link, *LINKS_OF_TRANSFORMS.values()]):
        note = f"The graph names the link {formula.link!r}, but onnxruntime applies {link!r}, and so do we."
        with suppress(cpi.InvalidModelError):  # the link does not suit these outputs
            forest = cpi.Forest(
                features=features,
                trees=scaled,
                targets=targets,
                link=link,
                base_score=formula.base,
                bag_advice=TAKEN_AS_BOOSTED if formula.link == "identity" else None,
                notes=[] if link == formula.link else [note],
            )
            forests.append(forest)
    return forests


def _probes(model: ONNXModel, reader: EnsembleReader) -> np.ndarray:
    """Make up rows that lie on and beside the splits, with some missing values."""
    random = np.random.default_rng(0)
    ensemble = reader.ensemble
    dtypes = [each.dtype for each in model.runtime.inputs for _ in range(each.width or 0)]
    columns = []
    for at, dtype in enumerate(dtypes):
        splits = np.flatnonzero((reader.feature == at) & (ensemble.mode != LEAF))
        splits = random.permutation(splits)[:N_PROBES].tolist()
        codes = [code for node in splits for code in reader.members.get(node, ())]
        edges = np.clip([0, *codes, *ensemble.threshold[splits]], -1e9, 1e9)
        if codes or dtype.kind != "f":
            values = np.nan_to_num(np.append(edges, edges + 1)).astype(dtype).astype(np.int64)
        else:
            values = np.concatenate(
                [edges, *(np.nextafter(edges.astype(dtype), dtype.type(side)) for side in (-2e9, 2e9))]
            )
        column = random.choice(values, N_PROBES).astype(np.float64)
        column[(random.random(N_PROBES) < 0.05) & (dtype.kind == "f")] = np.nan
        columns.append(column)
    return np.column_stack(columns)


def _agree(ours: np.ndarray, expected: np.ndarray, n_trees: int) -> bool:
    tolerance = max(1e-5, n_trees * 2.0**-24) * np.abs(expected).max()  # the runtime adds in float32
    return ours.shape == expected.shape and np.abs(ours - expected).max() <= tolerance
