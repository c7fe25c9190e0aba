"""Recognizing a library's objects without importing it, and importing it when it is needed."""

import importlib
from types import ModuleType

import cpi_engine as cpi

USE_EXPLAIN = "Use cpi.explain (cpi explain), which scores the whole prediction of any model."


def descends_from(model: object, package: str, *names: str) -> bool:
    """Whether the model is an instance of a class of the package with one of these names."""
    return any(kind.__name__ in names and kind.__module__.split(".")[0] == package for kind in type(model).__mro__)


def import_backend(package: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise cpi.UnsupportedModelError(
            f"{purpose} needs {package}, from the extra cpi-engine[{package}]. Install it with: pip install {package}"
        ) from error


def unfitted(model: object) -> cpi.UnsupportedModelError:
    return cpi.UnsupportedModelError(f"This {type(model).__name__} is not fitted. Call its fit(X, y) first.")


def unsupported(cause: str) -> cpi.UnsupportedModelError:
    """For a fitted model that cannot be read as trees, but can still predict."""
    return cpi.UnsupportedModelError(cause, USE_EXPLAIN)
