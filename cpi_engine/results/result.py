"""What every result shares: its file, its pickle, its text and its view in a notebook.

A file is strict JSON, in which null stands for NaN. It names its format and that format's version.
"""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError, InvalidModelError
from cpi_engine.files import PathLike, replacing
from cpi_engine.limits import MAX_FILE_BYTES, require_size
from cpi_engine.pickles import public
from cpi_engine.results.display import Page

Content = dict[str, Any]
# By format: its newest version, and a function that reads the content of that and of every earlier one.
READERS: dict[str, tuple[int, Callable[[Content], Any]]] = {}


class Result(ABC):
    """A kind of result names its `file_format` and `version` as class keywords, and defines the four methods below."""

    _header: ClassVar[Content]

    def __init_subclass__(cls, *, file_format: str, version: int) -> None:
        public(cls)
        cls._header = header(file_format, version)
        READERS[file_format] = version, cls._from_content

    @abstractmethod
    def _content(self) -> Content:
        """Return what the file holds. Arrays and indexes may stay as they are, so that a pickle is small and exact."""

    @classmethod
    @abstractmethod
    def _from_content(cls, content: Content) -> Self:
        """Read any version's content. One that does not fit together raises a ValueError."""

    @abstractmethod
    def _page(self) -> Page:
        """Return what is printed."""

    @abstractmethod
    def _main_table(self) -> pd.DataFrame:
        """Return what the command writes as CSV."""

    def save(self, path: PathLike) -> None:
        """Write the whole result as JSON, which `load_result` reads back."""
        with replacing(path) as file:
            file.write(as_json(self.__getstate__()).encode())

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def __getstate__(self) -> Content:
        return self._header | self._content()

    def __setstate__(self, state: Content) -> None:
        restored = read_content(state, "This pickle") if "format" in state else self._from_attributes(state)
        vars(self).update(vars(restored))

    @classmethod
    def _from_attributes(cls, state: Content) -> Self:
        """Read a pickle from before a result was pickled as the content of its file."""
        attributes = {name.lstrip("_"): value for name, value in sorted(state.items(), reverse=True)}
        return cls(**{name: attributes[name] for name in inspect.signature(cls).parameters if name in attributes})


def page_of(result: Result) -> Page:
    return result._page()


def main_table(result: Result) -> pd.DataFrame:
    return result._main_table()


def load_result(path: PathLike) -> Any:
    """Read any result that its `save`, or a command with ``--format json``, wrote.

    A file of an older format opens with its own numbers, verdicts and methods text, and without what came later:

    - Explanations 1 and 2 have no `shares`, and 1 has no families, segments or interactions. Their `gain` is in
      squared error, less a margin.
    - Comparison 1 and sweep 1 have no `results` or `explanations`. The first comparisons also lack `verdicts`, `losses`
      and `sets`.
    - Proxies 1 has no `giveaways` or crossings, and selection 1 only the names of columns whose labels are no text.
    - Result 1, of `importance`, keeps its p-values, which lack the test of need.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, ensemble
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ensemble.RandomForestRegressor(30, max_depth=3, random_state=0).fit(X, y)
    >>> cpi.importance(model, X, y).save("result.json")
    >>> cpi.load_result("result.json").info["method"]
    'grid'
    """
    require_size(Path(path), MAX_FILE_BYTES, "It is no result file.", InvalidModelError)
    raw = Path(path).read_bytes()
    try:
        result = read_content(json.loads(raw), str(path))
        repr(result)  # whatever would trip over a damaged part later does so now
        return result
    except CPIError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InvalidModelError(
            f"{path} is damaged or is no result file ({type(error).__name__}: {error!s:.200}). Save the result again."
        ) from error


def read_content(content: Content, source: str = "A part of this result") -> Any:
    file_format, version = content["format"], content["format_version"]
    if file_format not in READERS:
        raise InvalidModelError(
            f"{source} has the format {file_format!r}, which is no result that this release knows. Open a model with "
            "load_forest. If a later release wrote it, upgrade cpi-engine."
        )
    newest, read = READERS[file_format]
    if version not in range(1, newest + 1):
        raise InvalidModelError(
            f"{source} has format {file_format!r} {version!r}, and this release reads up to {newest}. "
            "Upgrade cpi-engine."
        )
    return read(content)


def header(file_format: str, version: int) -> Content:
    return {"format": file_format, "format_version": version}


def as_json(content: Content) -> str:
    return json.dumps(content, allow_nan=False, default=_as_plain) + "\n"


def _as_plain(part: object) -> Any:
    """Give a part a type that JSON has. Labels without one, such as dates, become text."""
    if isinstance(part, Result):
        return part.__getstate__()
    if isinstance(part, pd.Index):
        return [label if isinstance(label, int | float) and isfinite(label) else str(label) for label in part.tolist()]
    return np.where(np.isnan(part), np.array(None), part).tolist() if isinstance(part, np.ndarray) else str(part)


def restored_result(stored: Result | Content) -> Any:
    """Return a result that another holds. A pickle has kept it as it is."""
    return stored if isinstance(stored, Result) else read_content(stored)


def with_nulls(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def by_label(table: pd.Series | pd.DataFrame) -> Content:
    """Store a series by label, or a frame by row and then by column."""
    return with_nulls(table).to_dict() if table.ndim == 1 else with_nulls(table).to_dict("index")


def from_labels(stored: Content, name: str | None, dtype: Any = float) -> pd.DataFrame:
    return pd.DataFrame(list(stored.values()), pd.Index(list(stored), name=name), dtype=dtype)


def stored_table(table: pd.DataFrame) -> Content:
    """Store a large table of numbers without its columns."""
    return {"index": table.index, "data": table.to_numpy(float)}


def restored_table(stored: Content, columns: pd.Index, name: str | None = None) -> pd.DataFrame:
    labels = stored["index"] if isinstance(stored["index"], pd.Index) else pd.Index(stored["index"], name=name)
    return pd.DataFrame(np.array(stored["data"], float), labels, columns)
