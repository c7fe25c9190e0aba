"""What a plugin offers."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pluggy

from cpi_engine.data import Feature
from cpi_engine.models.objective import Objective
from cpi_engine.models.source import Source
from cpi_engine.pickles import public
from cpi_engine.schema import Forest

PROJECT = "cpi_engine"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@public
class Training(NamedTuple):
    """What the model was fitted with. X and y are as the user gave them.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Training(X=[[1], [2]], y=[0, 1]).fit_weight is None
    True
    """

    X: Any
    y: Any
    fit_weight: Any = None


@runtime_checkable
class Adapter(Protocol):
    """Turns one library's models into a `Forest`.

    An adapter may also have ``native_leaves(model, X)``, which returns the library's own leaf ids, rows by
    trees; ``native_predict(model, X)``, which returns its own prediction, rows by outputs; and a docstring,
    whose first line `cpi adapters` shows.

    Methods
    -------
    accepts
        Whether this is one of the library's models, as an object or a `Path`. Cheap, and imports nothing.
    load
        The forest. `options` are the extra keywords of `load_forest`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> class Constants:
    ...     name = "constants"
    ...     def accepts(self, model): return isinstance(model, float)
    ...     def load(self, model, training):
    ...         leaf = cpi.Tree(left=[-1], right=[-1], feature=[0], threshold=[0], value=[model])
    ...         return cpi.Forest(features=[cpi.Feature()], trees=[leaf])
    >>> cpi.load_forest(2.5, adapter=Constants()).adapter
    'constants'
    """

    name: str

    def accepts(self, model: Any) -> bool: ...

    def load(self, model: Any, training: Training | None, *args: Any, **options: Any) -> Forest: ...


@hookspec
def cpi_register_adapters() -> Iterable[Adapter]:  # type: ignore[empty-body]
    """Return the plugin's adapters."""


@hookspec
def cpi_trusted_types() -> Iterable[str]:  # type: ignore[empty-body]
    """Return full names of types that a skops file may hold without `trust`, since loading them runs no code."""


@hookspec(firstresult=True)
def cpi_open_model(model: Any, trust: bool) -> Source | None:
    """Return the model that a `Path` or an object of the plugin's format holds, or None for anything else."""


@hookspec(firstresult=True)
def cpi_model_inputs(model: Any) -> Sequence[Feature] | None:
    """Return the columns that a model of the plugin's library records, if any, or None for any other object."""


@hookspec(firstresult=True)
def cpi_estimator_to_fit(model: Any) -> Any:
    """Return an unfitted estimator to fit on each fold in place of this model or part, or None for any other object.

    If no copy would be the same model, raise `UnsupportedModelError` with the cause.
    """


@hookspec(firstresult=True)
def cpi_model_objective(model: Any) -> Objective | None:
    """Return what a model of the plugin's library was fitted to predict, or None for any other object."""
