"""From a CatBoost model's JSON document to a forest. A row goes right where a split's condition holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import cpi_engine as cpi
from cpi_adapters.catboost.declared import LOGARITHMIC, SEVERAL_LABELS, WITH_VARIANCE, DeclaredLoss, own_prediction
from cpi_adapters.catboost.features import has_only_plain_columns, read_features
from cpi_adapters.catboost.source import document_of, is_catboost
from cpi_adapters.gradient_trees.native import with_complements
from cpi_adapters.lineage import reading_trees, unfitted, unsupported

# A symmetric tree stores one split for each level, and a Tree one for each node.
MAX_LEAVES = 2_000_000


class CatBoostAdapter:
    """CatBoost's models, live or as a .cbm or JSON file"""

    name = "catboost"

    def accepts(self, model: Any) -> bool:
        return is_catboost(model)

    def load(self, model: Any, training: cpi.Training | None) -> cpi.Forest:
        if not model.is_fitted():
            raise unfitted(model)
        if not has_only_plain_columns(model):
            raise unsupported("This CatBoost model reads text or embeddings, which no split of a Tree can hold.")
        if not 0 < model.get_tree_leaf_counts().sum() <= MAX_LEAVES:
            raise unsupported(f"This CatBoost model has no trees, or more than {MAX_LEAVES:,} leaves.")
        document, loss = document_of(model), DeclaredLoss.of(model)
        if document["features_info"].get("ctrs"):
            raise unsupported("This CatBoost model splits on target statistics of its categories.")
        reader = TreeReader(document, slice(1) if loss.name == WITH_VARIANCE else slice(None))
        with reading_trees("CatBoost"):
            trees = list(reader.trees())
        n_scores = len(reader.base_score)
        return cpi.Forest(
            features=read_features(model, document),
            trees=trees,
            targets=_targets(model, loss, n_scores),
            link=_link(loss, n_scores),
            base_score=reader.base_score,
        )

    def native_leaves(self, model: Any, X: Any) -> Any:
        """Return those of symmetric trees. The document does not number the leaves of any others."""
        is_symmetric = "oblivious_trees" in document_of(model)
        return model.calc_leaf_indexes(X) if is_symmetric else None

    def native_predict(self, model: Any, X: Any) -> Any:
        if not model.is_fitted():
            return None
        loss = DeclaredLoss.of(model)
        prediction = own_prediction(model, loss, X)
        return with_complements(prediction) if loss.name in SEVERAL_LABELS else prediction


def _link(loss: DeclaredLoss, n_scores: int) -> Any:
    if not loss.has_classes:
        return "exp" if loss.name in LOGARITHMIC else "identity"
    is_separate = n_scores == 1 or loss.name in (*SEVERAL_LABELS, "MultiClassOneVsAll")
    return "logistic" if is_separate else "softmax"


def _targets(model: Any, loss: DeclaredLoss, n_scores: int) -> list[cpi.Target]:
    if not loss.has_classes:
        return [cpi.Target()] * n_scores
    if loss.name in SEVERAL_LABELS:
        return [cpi.Target(classes=(0, 1))] * n_scores
    classes = tuple(np.asarray(model.classes_).tolist()) or tuple(range(max(n_scores, 2)))
    if len(classes) != max(n_scores, 2):
        raise unsupported("This CatBoost model names classes that it was not fitted on.")
    threshold = model.get_probability_threshold() if n_scores == 1 and hasattr(model, "predict_proba") else 0.5
    cutoffs = (1 - threshold, threshold) if 0 < threshold < 1 and threshold != 0.5 else None
    return [cpi.Target(classes=classes, cutoffs=cutoffs)]


class Condition(NamedTuple):
    """A split on a label has that label's `code`, and a split on a number has none."""

    feature: int = 0
    border: float = 0.0
    missing_left: bool = True
    code: int | None = None


class TreeReader:
    """Reads the trees of one document. `scores` are the raw scores that are kept."""

    def __init__(self, document: dict[str, Any], scores: slice) -> None:
        self.document, self.scores = document, scores
        about = document["features_info"]
        self.numbers = {column["feature_index"]: column for column in about.get("float_features", ())}
        self.categories = {column["feature_index"]: column for column in about.get("categorical_features", ())}
        self.scale, bias = document["scale_and_bias"]
        self.n_scores = len(bias)
        self.base_score = np.array(bias, np.float64)[scores]

    def trees(self) -> Iterator[cpi.Tree]:
        yield from map(self._symmetric, self.document.get("oblivious_trees", ()))
        yield from map(self._nested, self.document.get("trees", ()))

    def _symmetric(self, stored: dict[str, Any]) -> cpi.Tree:
        """Each level has one split. The last split gives the highest bit of a leaf's number, so it is the root."""
        levels = [self._split(split) for split in reversed(stored["splits"] or ())]
        n_leaves = 2 ** len(levels)
        nodes = np.arange(2 * n_leaves - 1)
        is_split = nodes < n_leaves - 1
        splits = [split for depth, split in enumerate([*levels, Condition()]) for _ in range(2**depth)]
        value = np.zeros((len(nodes), self.n_scores))
        value[~is_split] = np.reshape(stored["leaf_values"], (n_leaves, -1))
        left, right = np.where(is_split, 2 * nodes + 1, -1), np.where(is_split, 2 * nodes + 2, -1)
        return self._tree(splits, left, right, value, node_ids=nodes - (n_leaves - 1))

    def _nested(self, root: dict[str, Any]) -> cpi.Tree:
        nodes, left = [root], []
        for node in nodes:  # which grows as children are found
            left.append(len(nodes) if "split" in node else -1)
            nodes += [node["left"], node["right"]] if "split" in node else []
        splits = [self._split(node["split"]) if "split" in node else Condition() for node in nodes]
        value = np.array([np.broadcast_to(node.get("value", 0.0), self.n_scores) for node in nodes])
        right = [child + 1 if child > 0 else -1 for child in left]
        return self._tree(splits, np.array(left), np.array(right), value, node_ids=None)

    def _split(self, stored: dict[str, Any]) -> Condition:
        if stored["split_type"] == "OneHotFeature":
            column = self.categories[stored["cat_feature_index"]]
            return Condition(column["flat_feature_index"], code=column["values"].index(stored["value"]))
        column = self.numbers[stored["float_feature_index"]]
        return Condition(column["flat_feature_index"], stored["border"], column["nan_value_treatment"] != "AsTrue")

    def _tree(
        self,
        splits: list[Condition],
        left: np.ndarray,
        right: np.ndarray,
        value: np.ndarray,
        node_ids: np.ndarray | None,
    ) -> cpi.Tree:
        feature, border, missing_left, codes = zip(*splits, strict=True)
        on_labels = {node: [code] for node, code in enumerate(codes) if code is not None}
        swapped = list(on_labels)  # listed labels go left in a Tree
        left[swapped], right[swapped] = right[swapped], left[swapped]
        return cpi.Tree(
            left=left,
            right=right,
            feature=feature,
            threshold=cpi.float32_threshold(np.array(border, np.float32)),
            missing_left=missing_left,
            left_categories=on_labels,
            value=self.scale * value[:, self.scores],
            node_ids=node_ids,
        )
