"""Reading the file of an `Explanation`."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import pandas as pd

from cpi_engine.inference import SEGMENT_COLUMNS, VERDICTS, Family
from cpi_engine.results.dependence import Dependence, dependence_fields
from cpi_engine.results.effects import Curves, EffectsByLevel, effects_frame
from cpi_engine.results.result_file import restored_table

EXPLANATION_FORMAT = "cpi-explanation", 2
COLUMNS = ["importance", "ci_low", "ci_high", "marginal", "gain", "p_value", "p_adjusted", "influence", "verdict"]


def explanation_fields(content: dict[str, Any]) -> dict[str, Any]:
    names = pd.Index(list(content["features"]), name="feature")
    rows = content["features"].values()
    words = [row["verdict"] for row in rows]
    if not words or not set(words) <= {None, *VERDICTS}:
        raise ValueError("its verdicts are unknown")
    table = pd.DataFrame([[row[name] for name in COLUMNS[:-1]] for row in rows], names, COLUMNS[:-1], float)
    effects = {name: Curves(**stored) for name, stored in content["effects"].items()}
    for curves in effects.values():
        effects_frame(curves, content["info"]["outputs"])  # a damaged one fails now
    # Format 1 has no families, segments or interactions.
    families = [
        Family(list(members), float(size), float(p))
        for members, size, p in map(itemgetter(*Family._fields), content.get("families", ()))
    ]
    if not all(member in names for family in families for member in family.members):
        raise ValueError("its families do not fit its features")
    return {
        "families": families,
        "segments": segments_frame(content.get("segments", [])),
        "interactions": interactions_frame(content.get("interactions", [])),
        "effects_by_level": [
            EffectsByLevel(**stored | {"curves": Curves(**stored["curves"])})
            for stored in content.get("effects_by_level", ())
        ],
        "table": table.assign(verdict=pd.Series(words, names, object)),
        "per_row": None if content["per_row"] is None else restored_table(content["per_row"], names),
        "groups": {name: list(map(str, members)) for name, members in content["groups"].items()},
        "per_donor": restored_table(content["per_donor"], names),
        "effects": effects,
        "dependence": Dependence(**dependence_fields(content["dependence"])),
        "info": content["info"],
    }


def segments_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=SEGMENT_COLUMNS).astype(dict.fromkeys(SEGMENT_COLUMNS[2:], float))


def interactions_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["feature", "other", "strength"]).astype({"strength": float})
