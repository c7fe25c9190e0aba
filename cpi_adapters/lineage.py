"""Recognizing a library's objects without importing it, and importing it when it is needed."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import cpi_engine as cpi

USE_EXPLAIN = "Use cpi.explain (cpi explain), which scores the whole prediction of any model."
DISTRIBUTIONS = {"yaml": "pyyaml"}


def descends_from(model: object, package: str, *names: str) -> bool:
    """Whether the model is an instance of a class of the package with one of these names."""
    return any(kind.__name__ in names and kind.__module__.split(".")[0] == package for kind in type(model).__mro__)


def import_backend(package: str, purpose: str, extra: str | None = None) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise cpi.UnsupportedModelError(
            f"{purpose} needs {package}, from the extra cpi-engine[{extra or package}]. "
            f"Install it with: pip install {DISTRIBUTIONS.get(package, package)}"
        ) from error


def unfitted(model: object) -> cpi.UnsupportedModelError:
    return cpi.UnsupportedModelError(f"This {type(model).__name__} is not fitted. Call its fit(X, y) first.")


def unsupported(cause: str) -> cpi.UnsupportedModelError:
    """For a fitted model that cannot be read as trees, but can still predict."""
    return cpi.UnsupportedModelError(cause, USE_EXPLAIN)


@contextmanager
def reading_trees(library: str) -> Iterator[None]:
    """Report a node that refers to nothing as damage. The library may have loaded the model without a check."""
    try:
        yield
    except LookupError as error:
        raise cpi.InvalidModelError(
            f"The trees of this {library} model are damaged ({error!r}). Save or export the model again."
        ) from error
