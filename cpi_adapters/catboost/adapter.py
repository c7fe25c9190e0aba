"""From a CatBoost model to a forest."""

from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.catboost.declared import LOGARITHMIC, SEVERAL_LABELS, WITH_VARIANCE, Loss, own_prediction
from cpi_adapters.catboost.features import has_only_plain_columns, read_features
from cpi_adapters.catboost.source import document_of, is_catboost
from cpi_adapters.catboost.trees import TreeReader
from cpi_adapters.gradient_trees.native import with_complements
from cpi_adapters.lineage import reading_trees, unfitted, unsupported

# A symmetric tree stores one split for each level, and a Tree one for each node.
MOST_LEAVES = 2_000_000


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
        if not 0 < model.get_tree_leaf_counts().sum() <= MOST_LEAVES:
            raise unsupported(f"This CatBoost model has no trees, or more than {MOST_LEAVES:,} leaves.")
        document, loss = document_of(model), Loss.of(model)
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
        loss = Loss.of(model)
        prediction = own_prediction(model, loss, X)
        return with_complements(prediction) if loss.name in SEVERAL_LABELS else prediction


def _link(loss: Loss, n_scores: int) -> Any:
    if not loss.has_classes:
        return "exp" if loss.name in LOGARITHMIC else "identity"
    is_separate = n_scores == 1 or loss.name in (*SEVERAL_LABELS, "MultiClassOneVsAll")
    return "logistic" if is_separate else "softmax"


def _targets(model: Any, loss: Loss, n_scores: int) -> list[cpi.Target]:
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
