"""The forest of a source, for the rows that are to be scored."""

from typing import Any

from cpi_engine.data import row_weights
from cpi_engine.errors import UnsupportedModelError
from cpi_engine.models.hooks import Training
from cpi_engine.models.loading import forest_of, with_labels
from cpi_engine.models.native import held_against_own_prediction
from cpi_engine.models.opening import open_model
from cpi_engine.models.plugins import USE_EXPLAIN
from cpi_engine.models.source import Source
from cpi_engine.schema import Forest


def forest_for_rows(source: Source, X: Any, y: Any, held_out: bool) -> Forest:
    """Return the forest, for rows that it never saw or else for its training data, which is not yet checked."""
    if held_out:
        return with_labels(forest_of(source, None), X, y, on_record=False)
    weight = None if source.fit_weight is None else row_weights(source.fit_weight, len(y), "fit_weight")
    return forest_of(source, Training(X, y, weight))


def forest_for(model: Any, X: Any, y: Any, held_out: bool) -> Forest:
    """Return the forest whose single trees are to score these rows."""
    source = open_model(model)
    forest = forest_for_rows(source, X, y, held_out)
    require_separate_trees(forest)
    return held_against_own_prediction(forest, source.model, X, **source.arguments)


def require_separate_trees(forest: Forest) -> None:
    if forest.is_boosted:
        cause = "This is a boosted model: each tree corrects the ones before it, so none can be scored alone."
        raise UnsupportedModelError(f"{forest.bag_advice or cause} {USE_EXPLAIN}")
