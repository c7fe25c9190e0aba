"""The result file: strict JSON, in which null stands for NaN."""

import json
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError, InvalidModelError
from cpi_engine.files import PathLike
from cpi_engine.limits import LARGEST_FILE, require_size
from cpi_engine.results.importance_tables import ImportanceTables

Tables = TypeVar("Tables", bound=ImportanceTables)
FORMAT, FORMAT_VERSION = "cpi-result", 1
TABLES = {"per_tree": "tree", "per_output": "output", "per_row": None}


def importance_json(result: ImportanceTables, inference: pd.DataFrame | None = None) -> str:
    """`inference` is for other readers: a loaded result computes its own."""
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "info": result.info,
        "values": _plain(result.values).to_dict(),
        "mc_error": _plain(result.mc_error).to_dict(),
        "diagnostics": _plain(result.diagnostics).to_dict("index"),
        "conditioning": dict(zip(("columns", "shares"), result._conditioning, strict=True)),
        **{
            name: {"index": _labels(table.index), "data": _plain(table).to_numpy().tolist()}
            for name in TABLES
            if (table := getattr(result, name)) is not None
        },
    }
    if result._row_error is not None:
        errors, n_rows = result._row_error
        content["row_error"] = {"standard_error": _plain(errors).tolist(), "n_rows": n_rows}
    if inference is not None:
        content["inference"] = _plain(inference).to_dict("index")
    return json.dumps(content, allow_nan=False) + "\n"


def read_importance(path: PathLike, build: Callable[..., Tables]) -> Tables:
    require_size(Path(path), LARGEST_FILE, "It is no result file.", InvalidModelError)
    raw = Path(path).read_bytes()
    try:
        content = json.loads(raw)
        if content["format"] != FORMAT or content["format_version"] != FORMAT_VERSION:
            raise InvalidModelError(
                f"{path} has format {content['format']!r} {content['format_version']!r}, and this release reads "
                f"{FORMAT!r} {FORMAT_VERSION}. Upgrade cpi-engine."
            )
        return _checked(build(**_fields(content)))
    except CPIError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InvalidModelError(
            f"{path} is damaged or is no result file ({type(error).__name__}: {error!s:.200}). Save the result again."
        ) from error


def _checked(result: Tables) -> Tables:
    """Whatever would trip over a damaged part later does so now."""
    columns, shares = result._conditioning
    known = set(columns)
    fits = all(name in known and 0 <= share <= 1 for given in shares.values() for name, share in given.items())
    if not (fits and len(known) == len(columns) and set(shares) <= set(result.values.index)):
        raise ValueError("its conditioning does not fit its features")
    repr(result)
    return result


def _fields(content: dict[str, Any]) -> dict[str, Any]:
    names = pd.Index(list(content["values"]), name="feature")
    diagnostics = pd.DataFrame([content["diagnostics"][name] for name in names], names)
    error = content.get("row_error")
    return {
        "row_error": error and (pd.Series(error["standard_error"], names, float), float(error["n_rows"])),
        "values": pd.Series(list(content["values"].values()), names, float, "importance"),
        "mc_error": pd.Series([content["mc_error"][name] for name in names], names, float, "mc_error"),
        "diagnostics": diagnostics.astype(dict.fromkeys(diagnostics.columns.drop("status"), float)),
        "conditioning": (list(content["conditioning"]["columns"]), content["conditioning"]["shares"]),
        "info": content["info"],
        **{
            name: pd.DataFrame(
                np.array(content[name]["data"], float), pd.Index(content[name]["index"], name=rows), names
            )
            for name, rows in TABLES.items()
            if name != "per_row" or error
        },
    }


def _plain(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def _labels(index: pd.Index) -> list[Any]:
    """Labels that JSON has no type for, such as dates, become text."""
    plain = (label if isinstance(label, int | float) and isfinite(label) else str(label) for label in index.tolist())
    return list(plain)
