"""The first step of every call: what a model is, and which columns of X it reads."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cpi_engine.data import Feature, align, as_table, columns_of
from cpi_engine.errors import InBagError, InvalidModelError, UnsupportedModelError
from cpi_engine.models.inputs import native_inputs
from cpi_engine.models.loading import adapt
from cpi_engine.models.plugins import registry
from cpi_engine.models.source import Source
from cpi_engine.notes import Note
from cpi_engine.schema import Forest
from cpi_engine.text import listing

Rows = Literal["oob", "held_out", "cv"]


@dataclass(frozen=True)
class Model:
    """A model beside the user's X.

    Attributes
    ----------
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
    def name(self) -> str:
        return _name_of(self.source.model)


def resolve(source: Source, X: Any, y: Any, rows: Rows, not_features: Collection[Any] = ()) -> Model:
    """Read the model. Under "cv" it need not be fitted, and is then not given the columns in `not_features`."""
    if rows == "cv":
        _require_refittable(source.model)
    forest, why_not_trees, bag_error = _read_trees(source, X, y, rows)
    if forest is not None:
        inputs: tuple[Feature, ...] | None = forest.inputs
        takes_categories = forest.transform is None
    else:
        owner = getattr(source.model, "__self__", source.model)
        inputs = registry().inputs_of(owner)
        takes_categories = inputs is not None
        inputs = inputs or native_inputs(owner)

    notes = []
    table = as_table(X)
    if rows == "cv" and (not inputs or (inputs[0].name is None and len(inputs) != table.shape[-1])):
        inputs = tuple(column for column in columns_of(table) if column.name not in not_features)
        if not_features:
            notes.append(Note("not_features", f"The model was fitted without the column {listing(not_features)}."))
    inputs = inputs or tuple(columns_of(table))
    table, names = align(table, inputs)
    return Model(source, X, forest, why_not_trees, bag_error, inputs, takes_categories, table, names, tuple(notes))


def _require_refittable(estimator: Any) -> None:
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")) or isinstance(estimator, type):
        what = "A model file" if isinstance(estimator, Path) else f"A {type(estimator).__name__}"
        raise UnsupportedModelError(
            f"{what} cannot be fitted again, so cv does not apply. Pass an estimator in scikit-learn's manner or "
            'its pickle, or rows that the model never saw with rows="held_out" (--held-out).'
        )


def _read_trees(source: Source, X: Any, y: Any, rows: Rows) -> tuple[Forest | None, str | None, InBagError | None]:
    try:
        if rows == "cv":  # only its columns matter, since its copies may be fitted to another y
            return adapt(source.model, None, **source.arguments), None, None
        return source.adapted(X, y, held_out=rows == "held_out"), None, None
    except InvalidModelError:
        raise
    except InBagError as error:
        return None, str(error), error
    except UnsupportedModelError as error:
        return None, str(error.args[0] if error.args else error), None


def _name_of(model: Any) -> str:
    if isinstance(model, Path):
        return model.name
    if hasattr(model, "predict_function"):
        return _name_of(model.model)
    if isinstance(getattr(model, "steps", None), list):
        return f"{_name_of(model.steps[-1][1])} in a pipeline"
    name = getattr(model, "__qualname__", type(model).__name__).rpartition("<locals>.")[2]
    return "A function" if name == "<lambda>" else name
