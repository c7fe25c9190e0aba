"""Opening a model: a saved forest, a Python object in a file, or whatever a plugin opens."""

import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.errors import CPIError, InvalidModelError, import_extra
from cpi_engine.limits import (
    MAX_FILE_BYTES,
    MAX_TEXT_BYTES,
    require_expansion,
    require_size,
    require_unpacked_size,
    unzipped_size,
)
from cpi_engine.models.plugins import registry
from cpi_engine.models.source import Source
from cpi_engine.schema import Forest, is_forest_file, read_forest
from cpi_engine.text import listing

PICKLE_SUFFIXES = {".joblib", ".jl", ".pickle", ".pkl"}
PICKLE_START = b"\x80"
TOO_LARGE = "Pass the fitted model in Python, or use fewer trees."
TRUST = "If you trust its source, pass cpi.open_model(path, trust=True) as the model, or --trust."


def open_model(model: Any, *, trust: bool = False, **options: Any) -> Source:
    """Open a model for any call. It is needed only to pass `trust` or an adapter's options.

    Parameters
    ----------
    model
        The path of a file or folder, or any model.
    trust
        Allow what can run any code when it is loaded: a pickle, or an MLflow model's own Python.
    **options
        As for `load_forest`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> import joblib
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> _ = joblib.dump(linear_model.Ridge(0.1).fit(X, y), "ridge.joblib")
    >>> model = cpi.open_model("ridge.joblib", trust=True)
    >>> cpi.explain(model, X, y, cv=5).to_frame().loc["bmi", "verdict"]
    'needed'
    """
    source = model if isinstance(model, Source) else _open(model, trust)
    fit_weight = options.pop("fit_weight", source.fit_weight)
    given = {name: value for name, value in options.items() if value is not None or name not in ("adapter", "in_bag")}
    return replace(source, arguments={**source.arguments, **given}, fit_weight=fit_weight)


def _open(model: Any, trust: bool) -> Source:
    if not isinstance(model, str | os.PathLike):
        return registry().opened(model, trust) or Source(model)
    path = Path(model).expanduser()
    if path.is_dir():
        with reading(path):
            return _from_plugin(path, trust) or Source(path, path=path)
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InvalidModelError(f"{path} is empty. Save or export the model again.")
    with reading(path):
        return _open_file(path, start, trust)


def _open_file(path: Path, start: bytes, trust: bool) -> Source:
    """Open the object that a file holds. Any other file stays a `Path`, for the adapters."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    pickled = start.startswith(PICKLE_START) or suffixes & PICKLE_SUFFIXES
    if not zipfile.is_zipfile(path):
        require_size(path, MAX_FILE_BYTES if pickled else MAX_TEXT_BYTES, TOO_LARGE, InvalidModelError)
    else:
        with zipfile.ZipFile(path) as archive:
            require_expansion(path, unzipped_size(archive), "Save the model again.", InvalidModelError)
    if is_forest_file(path):
        return Source(Forest(**read_forest(path)), path=path)
    if source := _from_plugin(path, trust):
        return source
    if ".skops" in suffixes or pickled:
        held = _open_skops(path, trust) if ".skops" in suffixes else _open_pickle(path, trust)
        return replace(registry().opened(held, trust) or Source(held), path=path)
    require_unpacked_size(path, start, "Save the model again, without compression.", InvalidModelError)
    return Source(path, path=path)


def _from_plugin(path: Path, trust: bool) -> Source | None:
    """Ask the plugins. One may answer with another file, which is then opened in its turn."""
    outer = registry().opened(path, trust)
    if outer is None:
        return None
    if not isinstance(outer.model, Path) or outer.model == path:
        return replace(outer, path=outer.path or path)
    inner = _open(outer.model, trust)
    return replace(
        inner,
        arguments={**inner.arguments, **outer.arguments},
        columns=outer.columns or inner.columns,
        notes=(*outer.notes, *inner.notes),
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure of a reader as damage to the file."""
    try:
        with np.errstate(all="ignore"):  # the schema refuses what is not finite
            yield
    except CPIError:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        raise CPIError(
            f"{path} needs the module {error.name}. Install the package that has it, in the version that saved "
            f"the model. That is usually: pip install {package}"
        ) from error
    except MemoryError as error:
        raise InvalidModelError(f"{path} needs more memory than there is, or is damaged. {TOO_LARGE}") from error
    except RecursionError as error:
        raise InvalidModelError(f"{path} is nested far deeper than any model. Save the model again.") from error
    except Exception as error:
        raise InvalidModelError(
            f"{path} is damaged or incomplete ({type(error).__name__}: {error!s:.200}). Save or export the model again."
        ) from error


def _open_pickle(path: Path, trust: bool) -> Any:
    if not trust:
        raise CPIError(f"{path} is a pickle, and loading a pickle can run any code. {TRUST}")
    import joblib

    try:
        return joblib.load(path)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        moved = not isinstance(error, ModuleNotFoundError) or sys.modules.get((error.name or "").partition(".")[0])
        if not moved:
            raise
        raise InvalidModelError(
            f"{path} cannot be unpickled ({type(error).__name__}: {error!s:.200}). A pickle needs the versions of the "
            f"libraries that saved it, and here scikit-learn is {version('scikit-learn')}. Install those versions, or "
            "refit the model. If they are the same, the file is damaged."
        ) from error


def _open_skops(path: Path, trust: bool) -> Any:
    skops = import_extra("skops.io", "skops", "Reading a skops file")
    types = skops.get_untrusted_types(file=path)
    doubtful = [name for name in types if name not in registry().trusted_types]
    if doubtful and not trust:
        raise CPIError(f"{path} holds types that can run code when loaded: {listing(doubtful)}. {TRUST}")
    return skops.load(path, trusted=types)
