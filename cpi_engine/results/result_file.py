"""What all result files share: strict JSON, in which null stands for NaN, with a format and its version."""

import json
from collections.abc import Callable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError, InvalidModelError
from cpi_engine.files import PathLike
from cpi_engine.limits import LARGEST_FILE, require_size

Result = TypeVar("Result")


def versioned(format_: tuple[str, int], content: dict[str, Any]) -> dict[str, Any]:
    """Return what a result's file or pickle holds."""
    return {"format": format_[0], "format_version": format_[1], **content}


def result_json(content: dict[str, Any]) -> str:
    return json.dumps(content, allow_nan=False, default=_as_list) + "\n"


def _as_list(part: pd.Index | np.ndarray) -> list[Any]:
    """Labels that JSON has no type for, such as dates, become text."""
    if isinstance(part, pd.Index):
        return [label if isinstance(label, int | float) and isfinite(label) else str(label) for label in part.tolist()]
    return np.where(np.isnan(part), np.array(None), part).tolist()


def pickled_fields(
    state: dict[str, Any], format_: tuple[str, int], read: Callable[[dict[str, Any]], dict[str, Any]], *names: str
) -> dict[str, Any]:
    """Return the arguments of a result's constructor, from the state in its pickle.

    That is the content of its file. The first releases pickled its attributes instead, which have these `names`.
    """
    if "format" not in state:
        return {name: state.get(f"_{name}", state.get(name)) for name in names}
    if state["format_version"] > format_[1]:
        raise InvalidModelError(f"This pickle has format {format_[0]!r} {state['format_version']}. Upgrade cpi-engine.")
    return read(state)


def read_result(path: PathLike, readers: Mapping[tuple[str, int], Callable[[dict[str, Any]], Result]]) -> Result:
    """Read a file with the reader for its format. Each also reads the versions before its own."""
    readers = {(name, version): read for (name, newest), read in readers.items() for version in range(1, newest + 1)}
    require_size(Path(path), LARGEST_FILE, "It is no result file.", InvalidModelError)
    raw = Path(path).read_bytes()
    try:
        content = json.loads(raw)
        if (format_ := (content["format"], content["format_version"])) not in readers:
            known = " and ".join(f"{name!r} {version}" for name, version in readers)
            raise InvalidModelError(
                f"{path} has format {format_[0]!r} {format_[1]!r}, and this release reads {known}. Upgrade cpi-engine."
            )
        result = readers[format_](content)
        repr(result)  # whatever would trip over a damaged part later does so now
        return result
    except CPIError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InvalidModelError(
            f"{path} is damaged or is no result file ({type(error).__name__}: {error!s:.200}). Save the result again."
        ) from error


def with_nulls(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def stored_table(table: pd.DataFrame) -> dict[str, Any]:
    """Keep the labels and numbers as they are. They become lists only in a file, so a pickle stays small and exact."""
    return {"index": table.index, "data": table.to_numpy(float)}


def restored_table(stored: dict[str, Any], columns: pd.Index, name: str | None = None) -> pd.DataFrame:
    labels = stored["index"] if isinstance(stored["index"], pd.Index) else pd.Index(stored["index"], name=name)
    return pd.DataFrame(np.array(stored["data"], float), labels, columns)
