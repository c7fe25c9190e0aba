"""The file of an `Importance`."""

from typing import Any

import pandas as pd

from cpi_engine.results.importance_tables import ImportanceTables
from cpi_engine.results.result_file import restored_table, result_json, stored_table, versioned, with_nulls

IMPORTANCE_FORMAT = "cpi-result", 2
TABLES = {"per_tree": "tree", "per_output": "output", "per_row": None}


def importance_json(result: ImportanceTables, inference: pd.DataFrame | None = None) -> str:
    """Return the file's text. `inference` is for other readers: a loaded result computes its own."""
    tests = {} if inference is None else {"inference": with_nulls(inference).to_dict("index")}
    return result_json(importance_content(result) | tests)


def importance_content(result: ImportanceTables) -> dict[str, Any]:
    content = {
        "info": result.info,
        "values": with_nulls(result.values).to_dict(),
        "mc_error": with_nulls(result.mc_error).to_dict(),
        "diagnostics": with_nulls(result.diagnostics).to_dict("index"),
        "conditioning": dict(zip(("columns", "shares"), result._conditioning, strict=True)),
        **{name: stored_table(table) for name in TABLES if (table := getattr(result, name)) is not None},
    }
    if result._row_error is not None:
        errors, n_rows = result._row_error
        content["row_error"] = {"standard_error": with_nulls(errors).tolist(), "n_rows": n_rows}
    if result._p_needed is not None:
        content["p_needed"] = result._p_needed.tolist()
    return versioned(IMPORTANCE_FORMAT, content)


def importance_fields(content: dict[str, Any]) -> dict[str, Any]:
    names = pd.Index(list(content["values"]), name="feature")
    diagnostics = pd.DataFrame([content["diagnostics"][name] for name in names], names)
    error = content.get("row_error")
    columns, shares = list(content["conditioning"]["columns"]), content["conditioning"]["shares"]
    known = set(columns)
    fits = all(name in known and 0 <= share <= 1 for given in shares.values() for name, share in given.items())
    if not (fits and len(known) == len(columns) and set(shares) <= set(names)):
        raise ValueError("its conditioning does not fit its features")
    return {
        "row_error": error and (pd.Series(error["standard_error"], names, float), float(error["n_rows"])),
        "p_needed": pd.Series(content["p_needed"], names, float) if "p_needed" in content else None,
        "values": pd.Series(list(content["values"].values()), names, float, "importance"),
        "mc_error": pd.Series([content["mc_error"][name] for name in names], names, float, "mc_error"),
        "diagnostics": diagnostics.astype(dict.fromkeys(diagnostics.columns.drop("status"), float)),
        "conditioning": (columns, shares),
        "info": content["info"],
        **{
            name: restored_table(content[name], names, rows)
            for name, rows in TABLES.items()
            if name != "per_row" or error
        },
    }
