"""What the report shows of one model."""

from functools import partial
from typing import Any

import pandas as pd

from cpi_engine.audit.checks import explanation_checks, forest_checks
from cpi_engine.audit.facts import facts
from cpi_engine.audit.findings import about_forest
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.audit.pictures import picture
from cpi_engine.audit.ranks import ranks
from cpi_engine.audit.sweep import Sweep
from cpi_engine.measures.explanation import NotedExplanation
from cpi_engine.results import (
    TOP,
    Importance,
    curves_of_column,
    describe_loss,
    format_cell,
    has_effects,
    inference_of,
    is_collapsed,
    leading,
    plot_effects,
    plot_results,
)

MOST_EFFECTS, EFFECT_INCHES = 9, (3.4, 2.5)


def explanation_section(explanation: NotedExplanation) -> dict[str, Any]:
    result = explanation.result
    table = result.to_frame()
    shown = pd.DataFrame(
        {
            "verdict": table["verdict"].mask(table["verdict"].isna(), "-"),
            "importance": table["importance"].map(_short),
            f"{100 * (1 - result.info['alpha']):g}% interval": _intervals(table),
            "adjusted p": table["p_adjusted"].map(_p_value),
            "marginal": table["marginal"].map(_short),
            "influence": table["influence"].map(_short),
        }
    )
    moving = table.index[table["influence"] > 0]
    order = (
        table.loc[moving]
        .assign(needed=table["verdict"] == "needed")
        .sort_values(["needed", "influence"], ascending=False)
        .index
    )
    columns = [
        member for name in order for member in result.groups.get(name, [name])[:3] if has_effects(result, member)
    ]
    drawings = {
        name: partial(plot_effects, *curves_of_column(result, name), result.info, size=EFFECT_INCHES)
        for name in columns[:MOST_EFFECTS]
    }
    return {
        "table": shown,
        "families": _families(result.families),
        "picture": picture(partial(result.plot, "marginal")),
        "effects": {name: picture(lambda ax, draw=draw: draw(ax)) for name, draw in drawings.items()},
        "checks": explanation_checks(explanation),
        "methods": result.methods(),
    }


def forest_section(model_set: ModelSet, name: str, results: dict[str, Importance], sweep: Sweep) -> dict[str, Any]:
    loop, order, columns = model_set.loops[name], leading(results["matched"].values, None), {}
    for method, result in results.items():
        columns[method] = result.values.map(_short)
        if method == "matched":
            columns["matched: 95% interval"] = _intervals(inference_of(result)).mask(is_collapsed(result), "-")
        if method != "marginal":
            columns[f"{method}: status"] = result.diagnostics["status"]
    with model_set.about(name):
        checked = forest_checks(model_set.models[name], loop)
    return {
        "findings": list(about_forest(results["grid"])),
        "measure": describe_loss(results["matched"].info),
        "table": pd.DataFrame(columns).loc[order],
        "together": picture(lambda ax: plot_results(results, ax, TOP)),
        "sweep": picture(sweep.plot),
        "ranks": ranks(loop, results).loc[order],
        "conditioning": picture(partial(results["grid"].plot, "conditioning")),
        "facts": pd.DataFrame([facts(loop)], pd.Index([name], name="model")),
        "checks": checked,
    }


def _families(families: pd.DataFrame) -> pd.DataFrame:
    shown = pd.DataFrame(
        {"importance": families["importance"].map(_short), "adjusted p": families["p_adjusted"].map(_p_value)}
    )
    return shown.set_axis(pd.Index(map(", ".join, families["members"]), name="At least one of these is needed"))


def _short(value: float) -> str:
    return format_cell(float(f"{value:.3g}"))


def _intervals(table: pd.DataFrame) -> pd.Series:
    return table["ci_low"].map(_short) + " to " + table["ci_high"].map(_short)


def _p_value(p: float) -> str:
    return "-" if p != p else "< 0.001" if p < 0.001 else f"{p:.3f}"
