"""What the report shows of one model."""

import base64
import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.audit.accuracy import calibration_of
from cpi_engine.audit.facts import facts
from cpi_engine.audit.findings import about_forest
from cpi_engine.audit.model_set import AuditedModel, ModelSet
from cpi_engine.audit.sweep import Sweep
from cpi_engine.engine import TreeLoop, structure_table
from cpi_engine.errors import InBagError
from cpi_engine.measures.explain import NotedExplanation
from cpi_engine.models import Finding, bags_finding, leaves_finding
from cpi_engine.plots.calibration import draw_calibration
from cpi_engine.plots.canvas import new_figure
from cpi_engine.results import (
    MAX_LISTED,
    TOP,
    Explanation,
    Importance,
    Proxies,
    as_percent,
    by_segment,
    columns_and_crossings,
    curves_of_column,
    describe_loss,
    drawn_pairs,
    has_effects,
    inference_of,
    is_collapsed,
    leading,
    performance,
    plain_number,
    plot_effects,
    plot_effects_by_level,
    plot_explanation,
    plot_results,
    shares_in_words,
    strength_meaning,
    tables_on,
)
from cpi_engine.sampling import Noising
from cpi_engine.text import listing

MAX_SEGMENT_COLUMNS = 10
MAX_EFFECTS, MAX_PAIRS, EFFECT_INCHES = 9, 4, (3.4, 2.5)
# The subtree rule sends a row to every leaf, so its cost is rows times leaves.
MAX_ROWS_TIMES_LEAVES = 5e7


def explanation_section(explanation: NotedExplanation) -> dict[str, Any]:
    result = explanation.result
    table, info = result.to_frame(), result.info
    advantage = (info["constant_loss"] or 0) - info["model_loss"]
    size = table[["importance", "ci_low", "ci_high", "marginal"]].abs().max(axis=None)
    as_size = partial(_as_share, advantage) if advantage > 0 else partial(plain_number, size=size)
    is_decided = info["task"] == "classification"
    shown = pd.DataFrame(
        {
            "verdict": table["verdict"],
            "importance": table["importance"].map(as_size),
            f"{100 * (1 - info['alpha']):g}% interval": _intervals(table, as_size),
            "marginal": table["marginal"].map(as_size),
            "in loss": _beside_each_other(table["importance"]),
            "adjusted p": table["p_adjusted"].map(_p_value),
            "influence": table["influence"].map("{:.1%}".format)
            if is_decided
            else _beside_each_other(table["influence"]),
        }
    )
    unit = advantage if advantage > 0 else None
    calibration = calibration_of(explanation.baseline, info["alpha"])
    return {
        "calibration": calibration and picture(partial(draw_calibration, *calibration)),
        "shares": None if result.shares.empty else _shares(result),
        "in_shares": advantage > 0,
        "table": shown.drop(columns=[] if advantage > 0 else "in loss"),
        "families": _families(result.families, as_size),
        "picture": picture(lambda ax: plot_explanation(table, result.families, info, "marginal", ax, TOP, unit)),
        **_effects(result),
        "segments": None if result.segments.empty else _segments(result),
        "interactions": None if result.interactions.empty else _interactions(result),
        "checks": explanation_checks(explanation),
        "methods": result.methods(),
    }


def _shares(result: Explanation) -> dict[str, Any]:
    shares = result.shares
    members = [_listed(members) if len(members) > 1 else "" for members in shares["members"]]
    table = shares_in_words(shares, result.info["alpha"])
    table = table.assign(members=members) if any(members) else table
    return {"picture": picture(partial(result.plot, "shares", top=MAX_LISTED)), "table": table}


def _listed(members: list[str]) -> str:
    return listing(members, MAX_LISTED, str)


def proxies_section(found: Proxies) -> dict[str, Any]:
    """The first table of each column stands among the findings."""
    by_column = {}
    for name in columns_and_crossings(found):
        is_column = name in found.predictability.index
        giveaways = found.giveaways[found.giveaways.index.get_level_values("column") == name].droplevel("column")
        measure = found.predictability["measure"].get(name)
        by_column[name] = {
            "observed": tables_on(found, name)[1:],
            "giveaways": giveaways.map("{:.2f}".format).set_axis([f"{measure} once it is added"], axis=1),
            "outcomes": picture(partial(found.plot, "outcomes", column=name)),
            "carriers": picture(partial(found.plot, "carriers", column=name)) if is_column else None,
            "reference": found.info["reference"][name] if found.outcomes["ratio"].notna().any() else None,
        }
    return {"columns": by_column, "notes": found.info["notes"]}


def _effects(result: Explanation) -> dict[str, Any]:
    table = result.to_frame()
    moving = table[table["verdict"] != "unused"].assign(needed=table["verdict"] == "needed")
    order = moving.sort_values(["needed", "influence"], ascending=False).index
    columns = [member for name in order for member in result.groups.get(name, [name]) if has_effects(result, member)]
    drawings = {
        name: partial(plot_effects, *curves_of_column(result, name), result.info, size=EFFECT_INCHES)
        for name in columns[:MAX_EFFECTS]
    }
    pictures = {name: picture(lambda ax, draw=draw: draw(ax)) for name, draw in drawings.items()}
    return {"effects": pictures, "n_with_effects": len(columns)}


def _segments(result: Explanation) -> dict[str, Any]:
    values = by_segment(result.segments, "importance")
    p_values = by_segment(result.segments, "p_differs").iloc[:, 0]
    size = values.abs().max(axis=None)
    shown = values.map(partial(plain_number, size=size)).rename(columns=str)
    shown = shown if shown.shape[1] <= MAX_SEGMENT_COLUMNS else shown.iloc[:, :0]
    shown.insert(0, "p that it is the same", p_values.map(_p_value), allow_duplicates=True)
    order = pd.DataFrame({"p": p_values, "size": -values.max(axis=1)}).sort_values(["p", "size"]).index[:TOP]
    return {"picture": picture(partial(result.plot, "segments")), "table": shown.loc[order], "by": result.info["by"]}


def _interactions(result: Explanation) -> dict[str, Any]:
    pairs = result.interactions
    drawn = drawn_pairs(result)[: min(int((pairs["strength"] > 0).sum()), MAX_PAIRS)]
    return {
        "table": pairs.set_index("feature").assign(strength=pairs["strength"].map("{:.1%}".format).to_numpy()),
        "meaning": strength_meaning(result.info),
        "pictures": [
            picture(lambda ax, pair=pair: plot_effects_by_level(pair, result.info, ax, (5.2, 3))) for pair in drawn
        ],
    }


def forest_section(model_set: ModelSet, name: str, results: dict[str, Importance], sweep: Sweep) -> dict[str, Any]:
    loop, order, columns = model_set.loops[name], leading(results["matched"].values, None), {}
    for method, result in results.items():
        as_size = partial(plain_number, size=result.values.abs().max())
        columns[method] = result.values.map(as_size)
        if method == "matched":
            columns["matched: 95% interval"] = _intervals(inference_of(result), as_size).mask(is_collapsed(result), "-")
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


def losses_table(losses: pd.DataFrame) -> pd.DataFrame:
    as_size = partial(
        plain_number, size=losses[["ci_low", "ci_high"]].abs().max(axis=None) or losses["loss"].abs().max()
    )
    shown = losses[["loss", "difference"]].map(as_size)
    shown = shown.assign(interval=_intervals(losses, as_size), p=losses["p_value"].map(_p_value))
    shown.iloc[0, 1:] = "-"
    return shown


def _families(families: pd.DataFrame, as_size: Callable[[float], str]) -> pd.DataFrame:
    shown = pd.DataFrame(
        {"importance": families["importance"].map(as_size), "adjusted p": families["p_adjusted"].map(_p_value)}
    )
    return shown.set_axis(pd.Index(map(_listed, families["members"]), name="At least one of these is needed"))


def _as_share(advantage: float, value: float) -> str:
    return "-" if value != value else as_percent(value / advantage)


def _beside_each_other(values: pd.Series) -> pd.Series:
    return values.map(partial(plain_number, size=values.abs().max()))


def _intervals(table: pd.DataFrame, as_size: Callable[[float], str]) -> pd.Series:
    return table["ci_low"].map(as_size) + " to " + table["ci_high"].map(as_size)


def _p_value(p: float) -> str:
    return "-" if p != p else "< 0.001" if p < 0.001 else f"{p:.3f}"


def explanation_checks(explanation: NotedExplanation) -> list[Finding]:
    info = explanation.result.info
    how = f"from its own predict. {info['path_reason']}" if info["path_reason"] else "from its trees"
    rows = {
        "oob": "they match the model's record of its training data, and each is predicted by trees that left it out",
        "cv": "each is predicted by a copy of the model that was fitted without it",
        "held_out": "no sign that the model has seen them. Only tree models keep a record that can prove it",
    }[info["rows"]]
    seen = next((note.text for note in explanation.notes if note.code == "likely_training_rows"), None)
    better = info["constant_loss"] is None or info["model_loss"] < info["constant_loss"]
    return [
        Finding("rows", "FAILED" if seen else "ok", seen or rows),
        Finding("predictions", "ok", f"they come {how}"),
        Finding("accuracy", "ok" if better else "FAILED", performance(info)),
    ]


def forest_checks(audited: AuditedModel, loop: TreeLoop) -> list[Finding]:
    """List the checks of a loop that has run, and so has passed the check of its rows."""
    forest, source = loop.forest, audited.model.source
    structure = Finding("structure", "ok", f"all {len(forest.trees)} trees are well formed")
    leaves = leaves_finding(source.model, forest, audited.model.X, **source.arguments)
    return [structure, leaves] if loop.study.sample.held_out else [structure, leaves, bags_finding(forest)]


def ranks(loop: TreeLoop, results: dict[str, Importance]) -> pd.DataFrame:
    """Features by measures, as text. A measure that does not apply is left out."""
    forest, study = loop.forest, loop.study
    values = pd.DataFrame({name: result.values.mask(is_collapsed(result)) for name, result in results.items()})
    values = values.join(structure_table(forest, study.sample, study.all_units))
    values["minimal_depth"] *= -1
    affordable = study.sample.n_rows * np.mean([tree.is_leaf.sum() for tree in forest.trees]) <= MAX_ROWS_TIMES_LEAVES
    methods = [Noising("splitwise"), Noising("subtree")] if affordable else [Noising("splitwise")]
    for method in methods if loop.scorer.n_repeats is None else ():
        with suppress(InBagError):
            values[f"noising, {method.rule}"] = loop.run([method])[0].result.values
    places = values.dropna(axis=1, how="all").rank(ascending=False, method="min")
    return places.map(lambda place: "-" if place != place else f"{place:.0f}")


def picture(draw: Callable[..., Any]) -> dict[str, Any]:
    """An image, so that nothing in it can run. The browser sets its text, in any script that it has a font for."""
    from matplotlib import rc_context

    figure, svg = new_figure(), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(ax=figure)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return {"source": source, "width": round(figure.get_figwidth() * 96)}
