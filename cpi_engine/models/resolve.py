"""The first step of every call: what a model is, and which columns of X it reads."""

import inspect
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import (
    Feature,
    align,
    as_table,
    columns_of,
    has_names,
    name_of_column,
    own_columns,
    own_table,
    tried_rows,
)
from cpi_engine.errors import CPIError, InBagError, InvalidModelError, UnsupportedModelError
from cpi_engine.keywords import Rows
from cpi_engine.models.conventions import (
    FittedByFunction,
    steps_of,
)
from cpi_engine.models.copies import refittable
from cpi_engine.models.inputs import native_inputs
from cpi_engine.models.loading import forest_of
from cpi_engine.models.objective import Objective
from cpi_engine.models.opening import open_model
from cpi_engine.models.plugins import registry
from cpi_engine.models.scored_forest import forest_for_rows
from cpi_engine.models.source import Source, with_names
from cpi_engine.models.wrappers import objective_of
from cpi_engine.notes import Note
from cpi_engine.schema import Forest
from cpi_engine.text import listing


@dataclass(frozen=True)
class Model:
    """A model beside the user's X.

    Attributes
    ----------
    objective
        What its library says that it predicts.
    forest
        Its trees, if an adapter reads them. If none does, `why_not_trees` says why, and `bag_error` is the adapter's
        error if it failed for want of bags.
    inputs
        The columns that it reads. A model that does not record them is taken to read all.
    takes_categories
        Whether the library itself expects a category for each input that has labels, and not a step of a pipeline.
    table, names
        These columns of X for our own coding, and the names that they are reported under.
    """

    source: Source
    name: str
    objective: Objective
    X: Any
    forest: Forest | None
    why_not_trees: str | None
    bag_error: InBagError | None
    inputs: tuple[Feature, ...]
    takes_categories: bool
    table: Any
    names: list[str]
    notes: tuple[Note, ...]

    @property
    def names_in_x(self) -> list[str]:
        """Name the inputs as X does, whatever the library made of these names."""
        return [str(name_of_column(name)) for name in self.table.columns] if has_names(self.table) else self.names


def resolve(source: Source, X: Any, y: Any, rows: Rows, not_features: Mapping[str, Any] | None = None) -> Model:
    """Read the model. Under "cv" it need not be fitted.

    `not_features` are the columns that keywords name. The model is not given them unless it is known to read them.
    """
    if rows != "cv" and isinstance(source.model, FittedByFunction) and hasattr(source.model, "model_"):
        source = open_model(source.model.model_)
    given = source.model
    to_fit = refittable(given) if rows == "cv" else given
    forest, why_not_trees, bag_error = _read_trees(source, X, y, rows)
    owner = getattr(given, "__self__", given)
    if forest is not None:
        inputs: tuple[Feature, ...] | None = forest.inputs
        takes_categories = forest.transform is None
    else:
        inputs = registry().inputs_of(owner)
        takes_categories = inputs is not None
        inputs = with_names(inputs or native_inputs(owner) or (), source)
        if _describe_no_columns(owner, inputs, X):
            inputs = ()

    table = as_table(X)
    left_out = _left_out(given, X, inputs, not_features or {}, rows)
    notes = [Note("from_source", text) for text in source.notes]
    if rows == "cv" and (not inputs or (inputs[0].name is None and len(inputs) != table.shape[-1])):
        inputs = None
        if left_out:
            notes.append(Note("not_features", f"The model was fitted without the column {listing(left_out)}."))
    if inputs and left_out:  # they go by position
        X = table = own_columns(X, [column for column in columns_of(table) if column.name not in left_out])
    inputs = inputs or tuple(column for column in columns_of(table) if column.name not in left_out)
    table, names = align(as_table(table), inputs)
    return Model(
        source=replace(source, model=to_fit),
        name=source.name or _name_of(given),
        objective=_objective(given, owner),
        X=X,
        forest=forest,
        why_not_trees=why_not_trees,
        bag_error=bag_error,
        inputs=inputs,
        takes_categories=takes_categories,
        table=table,
        names=names,
        notes=tuple(notes),
    )


def _objective(given: Any, owner: Any) -> Objective:
    """Look behind a bound `predict`, and into a dalex Explainer. Any other method may return anything."""
    if hasattr(given, "predict_function"):
        owner = given.model
    elif owner is not given and getattr(given, "__name__", "") not in ("predict", "predict_proba"):
        return Objective()
    return objective_of(owner)


def _describe_no_columns(model: Any, inputs: Sequence[Feature], X: Any) -> bool:
    """Tell whether the model takes X though its record does not fit.

    A library may count the columns that it makes of X, or number those of an array, as in feature_0001.
    """
    table = as_table(X)
    numbers = [re.fullmatch(r"\D*(\d+)", feature.name or "") for feature in inputs]
    are_numbered = all(number and int(number[1]) == at for at, number in enumerate(numbers))
    are_made_up = are_numbered and has_names(table) and not any(feature.name in table for feature in inputs)
    if inputs and (are_made_up or (inputs[0].name is None and len(inputs) > table.shape[-1])):
        with suppress(Exception):
            return model.predict(tried_rows(own_table(X))) is not None
    return False


def _left_out(
    given: Any, X: Any, inputs: Sequence[Feature] | None, not_features: Mapping[str, Any], rows: Rows
) -> list[Any]:
    """List the named columns that are kept from a model which does not record its columns' names."""
    named = list(dict.fromkeys(not_features.values()))
    width = as_table(X).shape[-1]
    if inputs and (inputs[0].name is not None or len(inputs) == width):
        return []
    if inputs and len(inputs) == width - len(named):
        return named
    if rows == "cv":  # to ask for segments must not change the model
        return list(dict.fromkeys(name for keyword, name in not_features.items() if keyword != "by"))
    others = [name for keyword, name in not_features.items() if keyword not in ("clusters", "order")]
    function = getattr(given, "predict", given)
    return [] if inputs else [name for name in dict.fromkeys(others) if not _reads(function, X, [name], others)]


def _reads(function: Any, X: Any, columns: Sequence[Any], all_named: Sequence[Any]) -> bool:
    """Tell whether a function needs these columns, by trying it with them and without.

    One that takes no further columns at all fails until all that are named are gone.
    """
    rows = tried_rows(own_table(X))

    def answer_without(names: Sequence[Any]) -> Any:
        table = own_columns(rows, [column for column in columns_of(as_table(rows)) if column.name not in names])
        with suppress(Exception):
            return np.asarray(function(table))
        return None

    if (whole := answer_without([])) is None:
        return answer_without(all_named) is None
    return not np.array_equal(whole, answer_without(columns))


def _read_trees(source: Source, X: Any, y: Any, rows: Rows) -> tuple[Forest | None, str | None, InBagError | None]:
    try:
        if rows == "cv":  # only its columns matter, since its copies may be fitted to another y
            return forest_of(source, None), None, None
        return forest_for_rows(source, X, y, held_out=rows == "held_out"), None, None
    except InvalidModelError:
        raise
    except InBagError as error:
        return None, str(error), error
    except UnsupportedModelError as error:
        return None, str(error.args[0] if error.args else error), None
    except Exception as error:
        if isinstance(error, CPIError | OSError) or not hasattr(source.model, "predict"):
            raise
        return None, f"Its trees could not be read ({type(error).__name__}: {error}).", None


def _name_of(model: Any) -> str:
    if isinstance(model, Path):
        return model.name
    if hasattr(model, "predict_function"):
        return _name_of(model.model)
    if steps := steps_of(model):
        return f"{_name_of(steps[-1][1])} in a pipeline"
    if inspect.ismethod(model):  # its own name has the class that defines it, which the user may never have heard of
        return f"{_name_of(model.__self__)}.{model.__name__}"
    name = getattr(model, "__qualname__", type(model).__name__).rpartition("<locals>.")[2]
    return "A function" if name == "<lambda>" else name
