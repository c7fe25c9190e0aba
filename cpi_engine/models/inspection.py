"""What `cpi check` finds out about one model on the user's rows."""

from typing import Any, Literal, NamedTuple

import numpy as np

from cpi_engine.errors import DataMismatchError, InBagError
from cpi_engine.models.inputs import as_at_training
from cpi_engine.models.loading import load_forest
from cpi_engine.models.native import leaf_difference, native_leaves, native_predict, prediction_difference
from cpi_engine.models.source import Source
from cpi_engine.schema import Forest

NO_LIBRARY = "the library that grew this forest cannot be asked from here"


class Finding(NamedTuple):
    name: str
    outcome: Literal["ok", "FAILED", "skipped"]
    detail: str


def inspect_model(source: Source, X: Any, y: Any) -> list[Finding]:
    try:
        forest = load_forest(source, X, y)
        bags = bags_finding(forest)
    except (InBagError, DataMismatchError) as error:
        bags = Finding("bags", "FAILED", str(error))
        try:
            forest = load_forest(source)
        except InBagError:
            reason = "the model does not load without its training data"
            return [Finding("leaves", "skipped", reason), Finding("prediction", "skipped", reason), bags]
    leaves = leaves_finding(source.model, forest, X, **source.arguments)
    return [leaves, prediction_finding(source.model, forest, X, **source.arguments), bags]


def leaves_finding(model: Any, forest: Forest, X: Any, **arguments: Any) -> Finding:
    ours, native = forest.apply(X), native_leaves(model, as_at_training(forest, X), **arguments)
    if native is None:
        return Finding("leaves", "skipped", NO_LIBRARY)
    if difference := leaf_difference(ours, native):
        return Finding("leaves", "FAILED", difference)
    return Finding("leaves", "ok", f"all {len(ours)} rows reach the library's own leaves in {ours.shape[1]} trees")


def prediction_finding(model: Any, forest: Forest, X: Any, **arguments: Any) -> Finding:
    if forest.prediction_note:
        return Finding("prediction", "skipped", forest.prediction_note)
    native = native_predict(model, as_at_training(forest, X), **arguments)
    if native is None:
        return Finding("prediction", "skipped", NO_LIBRARY)
    ours = forest.predict(X)
    if difference := prediction_difference(forest, ours, native):
        return Finding("prediction", "FAILED", difference)
    gap = np.abs(ours - native).max()
    return Finding("prediction", "ok", f"all {len(ours)} rows get the library's own prediction, to within {gap:.1g}")


def bags_finding(forest: Forest) -> Finding:
    if forest.is_boosted:
        return Finding("bags", "skipped", "boosted trees have none, since each depends on all training rows")
    if forest.in_bag is None:
        return Finding("bags", "skipped", f"unknown, so only held-out rows can be scored. {forest.bag_advice or ''}")
    share = f"{1 - forest.in_bag.mean():.0%} of rows are out of bag"
    return Finding("bags", "ok", " ".join([f"the data reproduces every tree's record; {share}.", *forest.notes]))
