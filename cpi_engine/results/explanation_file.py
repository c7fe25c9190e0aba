"""The file of an `Explanation`."""

from typing import Any

import pandas as pd

from cpi_engine.results.result_file import restored_table, result_json, stored_table, with_nulls
from cpi_engine.results.verdicts import VERDICTS

EXPLANATION_FORMAT = "cpi-explanation", 1
COLUMNS = ["importance", "ci_low", "ci_high", "marginal", "gain", "p_value", "p_adjusted", "influence", "verdict"]


def explanation_json(
    table: pd.DataFrame, per_row: pd.DataFrame | None, groups: dict[str, list[str]], info: dict[str, Any]
) -> str:
    content = {
        "info": info,
        "features": with_nulls(table).to_dict("index"),
        "groups": groups,
        "per_row": None if per_row is None else stored_table(per_row),
    }
    return result_json(EXPLANATION_FORMAT, content)


def explanation_fields(content: dict[str, Any]) -> dict[str, Any]:
    names, rows = pd.Index(list(content["features"]), name="feature"), content["features"].values()
    words = [row["verdict"] for row in rows]
    if not words or not set(words) <= {None, *VERDICTS}:
        raise ValueError("its verdicts are unknown")
    table = pd.DataFrame([[row[name] for name in COLUMNS[:-1]] for row in rows], names, COLUMNS[:-1], float)
    return {
        "table": table.assign(verdict=pd.Series(words, names, object)),
        "per_row": None if content["per_row"] is None else restored_table(content["per_row"], names),
        "groups": {name: list(map(str, members)) for name, members in content["groups"].items()},
        "info": content["info"],
    }
