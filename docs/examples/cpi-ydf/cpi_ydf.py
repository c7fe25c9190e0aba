"""The adapter for YDF's random forests and boosted trees, as objects or as the directories that they are saved in."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi

LINKS = {"IDENTITY": "identity", "SIGMOID": "logistic", "SOFTMAX": "softmax"}
# YDF's own number for a label that is rare or new.
OUT_OF_DICTIONARY = 0


class YdfAdapter:
    """YDF's random forests and gradient boosted trees"""

    name = "ydf"

    def accepts(self, model: Any) -> bool:
        if isinstance(model, Path):
            return (model / "data_spec.pb").is_file()
        return type(model).__module__.startswith("ydf.") and hasattr(model, "iter_trees")

    def load(self, model: Any, training: cpi.Training | None) -> cpi.Forest:
        model = _opened(model)
        if model.task().name not in ("REGRESSION", "CLASSIFICATION"):
            raise cpi.UnsupportedModelError("Only YDF's models for regression and classification can be read.")
        classes = tuple(model.label_classes()) if model.task().name == "CLASSIFICATION" else None
        shared = {
            "features": [_feature(model, column) for column in model.input_features()],
            "targets": [cpi.Target(name=model.label(), classes=classes)],
        }
        if not hasattr(model, "initial_predictions"):
            trees = [_tree(model, tree.root) for tree in model.iter_trees()]
            return cpi.Forest(trees=trees, bag_advice="YDF does not keep its bags.", **shared)
        if model.activation().name not in LINKS:
            raise cpi.UnsupportedModelError(f"YDF's activation {model.activation().name} has no link here.")
        base = model.initial_predictions()
        trees = [_tree(model, tree.root, [index % len(base)]) for index, tree in enumerate(model.iter_trees())]
        return cpi.Forest(trees=trees, link=LINKS[model.activation().name], base_score=base, **shared)

    def native_leaves(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        model = _opened(model)
        any_label = model.label_classes()[0] if model.task().name == "CLASSIFICATION" else 0.0
        return model.predict_leaves({**_columns(model, X), model.label(): np.full(len(X), any_label)})

    def native_predict(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        model = _opened(model)
        predicted = model.predict(_columns(model, X))
        has_two_classes = model.task().name == "CLASSIFICATION" and predicted.ndim == 1
        return np.column_stack([1 - predicted, predicted]) if has_two_classes else predicted


def _opened(model: Any) -> Any:
    import ydf

    return ydf.load_model(str(model)) if isinstance(model, Path) else model


def _feature(model: Any, column: Any) -> cpi.Feature:
    if column.semantic.name == "NUMERICAL":
        return cpi.Feature(name=column.name)
    if column.semantic.name == "BOOLEAN":
        return cpi.Feature(name=column.name, categories=(False, True), refuses_missing=True)
    numbers = {
        label: item.index for label, item in model.data_spec().columns[column.column_idx].categorical.items.items()
    }
    if column.semantic.name != "CATEGORICAL" or not numbers:
        raise cpi.UnsupportedModelError(f"The column {column.name!r} is neither a number, a truth value nor a label.")
    return cpi.Feature(name=column.name, categories=tuple(sorted(numbers, key=numbers.get)[1:]), unknown="extra")


def _columns(model: Any, X: pd.DataFrame) -> dict[str, np.ndarray]:
    """New arrays of the types that YDF takes. For it, empty text is missing."""
    convert = {
        "NUMERICAL": lambda column: column.to_numpy(np.float32, na_value=np.nan),
        "BOOLEAN": lambda column: column.to_numpy(bool),
        "CATEGORICAL": lambda column: np.where(column.isna(), "", column.astype(object)).astype(str),
    }
    return {each.name: convert[each.semantic.name](X[each.name]) for each in model.input_features()}


def _tree(model: Any, root: Any, outputs: list[int] | None = None) -> cpi.Tree:
    """The side on which a condition fails is our left. YDF numbers its leaves from that side on."""
    position = {column.column_idx: at for at, column in enumerate(model.input_features())}
    nodes, sets = [], {}

    def add(node: Any) -> int:
        at = len(nodes)
        nodes.append(fields := {"left": -1, "right": -1, "feature": 0, "threshold": 0, "missing_left": False})
        fields["value"] = _value(model, node.value)
        if not node.is_leaf:
            condition, kind = node.condition, type(node.condition).__name__
            if kind == "NumericalHigherThanCondition":
                fields["threshold"] = cpi.float32_threshold(condition.threshold, strict=True)
            elif kind == "CategoricalIsInCondition":
                n_numbers = len(model.data_spec().columns[condition.attribute].categorical.items)
                # Our codes start at the first label, and the one after the last stands for any new label.
                numbers = [*range(1, n_numbers), OUT_OF_DICTIONARY]
                sets[at] = [code for code, number in enumerate(numbers) if number not in condition.mask]
            elif kind != "IsTrueCondition":
                raise cpi.UnsupportedModelError(f"YDF's {kind} does not fit one threshold or set of labels.")
            fields.update(feature=position[condition.attribute], missing_left=not condition.missing)
            fields.update(left=add(node.neg_child), right=add(node.pos_child))
        return at

    add(root)
    arrays = {name: np.array([fields[name] for fields in nodes]) for name in nodes[0]}
    return cpi.Tree(**arrays, left_categories=sets, outputs=outputs, node_ids=np.cumsum(arrays["left"] < 0) - 1)


def _value(model: Any, value: Any) -> Any:
    if not hasattr(value, "probability"):
        return value.value
    shares = np.array(value.probability)
    return np.eye(len(shares))[shares.argmax()] if model.winner_takes_all() else shares


@cpi.hookimpl
def cpi_register_adapters() -> list[cpi.Adapter]:
    return [YdfAdapter()]
