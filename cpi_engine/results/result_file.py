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


def result_json(format_: tuple[str, int], content: dict[str, Any]) -> str:
    return json.dumps({"format": format_[0], "format_version": format_[1], **content}, allow_nan=False) + "\n"


def read_result(path: PathLike, readers: Mapping[tuple[str, int], Callable[[dict[str, Any]], Result]]) -> Result:
    """`readers` are by format and version."""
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
    """Labels that JSON has no type for, such as dates, become text."""
    labels = [each if isinstance(each, int | float) and isfinite(each) else str(each) for each in table.index.tolist()]
    return {"index": labels, "data": with_nulls(table).to_numpy().tolist()}


def restored_table(stored: dict[str, Any], columns: pd.Index, name: str | None = None) -> pd.DataFrame:
    return pd.DataFrame(np.array(stored["data"], float), pd.Index(stored["index"], name=name), columns)
