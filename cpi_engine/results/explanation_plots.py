"""From an `Explanation` to the frames that the plots draw."""

from typing import Any

import pandas as pd

from cpi_engine.errors import CPIError
from cpi_engine.plots.canvas import Canvas, in_percent, label, shown_of
from cpi_engine.plots.effects import draw_effects
from cpi_engine.plots.several import draw_side_by_side
from cpi_engine.plots.single import draw_verdicts
from cpi_engine.results.display import leading
from cpi_engine.results.effects import Curves, EffectsByLevel, effects_frame
from cpi_engine.results.explanation_text import by_segment, change_in_loss, differing_features, last_output, relevance
from cpi_engine.text import listing

EXPLANATION_KINDS = ("bar", "dot", "shares", "marginal", "effects", "dependence", "segments", "interactions")
MAX_POINTS, MAX_WIDTH = 80, 3


def plot_explanation(
    table: pd.DataFrame,
    families: pd.DataFrame,
    info: dict[str, Any],
    kind: str,
    canvas: Canvas,
    top: int | None,
    advantage: float | None = None,
) -> Any:
    """With the model's `advantage` over the best constant, the sizes are drawn in percent of that."""
    kept = leading(relevance(table), top)
    shown = table.loc[leading(table["importance"][kept], None)]
    notes = [shown_of(len(shown), len(table)), f"Lines: {100 * (1 - info['alpha']):g}% intervals"]
    title = ". ".join(filter(None, notes))
    if not families.empty:
        names = [listing(members, 3, str) for members in families["members"]]
        shown = pd.concat([shown, families[["importance"]].set_axis(names).assign(verdict="family")[:top]])
        title += "\nFamily: at least one of these is needed"
    quantity = f"{change_in_loss(info)}, given the other features"
    if advantage is None:
        return draw_verdicts(shown, kind, canvas, quantity=quantity, title=title)
    shown = shown.assign(**shown[["importance", "ci_low", "ci_high", "marginal"]] / advantage)
    return in_percent(draw_verdicts(shown, kind, canvas, quantity="Importance, of the model's advantage", title=title))


def plot_effects(
    name: str, curves: Curves, info: dict[str, Any], canvas: Canvas, size: tuple[float, float] = (6, 3.8)
) -> Any:
    outputs, table = info["outputs"], effects_frame(curves, info["outputs"])
    quantity = f"Effect on {outputs[0]}" if len(outputs) == 1 else "Effect on the prediction"
    if info["task"] == "classification" and len(outputs) == 2:  # the first is the second's mirror
        table, quantity = (
            table[table["output"] == outputs[1]].drop(columns="output"),
            f"Effect on P({label(last_output(info))})",
        )
    return draw_effects(table, name, curves.is_curve, canvas, quantity=quantity, size=size)


def plot_effects_by_level(
    pair: EffectsByLevel, info: dict[str, Any], canvas: Canvas, size: tuple[float, float] = (7, 3.8)
) -> Any:
    output = label(last_output(info))
    quantity = f"Effect on P({output})" if info["task"] == "classification" else f"Effect on {output}"
    table = effects_frame(pair.curves, pair.levels)
    return draw_effects(table, pair.feature, pair.curves.is_curve, canvas, quantity=quantity, size=size, by=pair.other)


def plot_segments(segments: pd.DataFrame, info: dict[str, Any], canvas: Canvas, top: int | None) -> Any:
    if segments.empty:
        raise CPIError("This result has no segments. Pass by= (--by) to explain.")
    values, differing = by_segment(segments, "importance"), differing_features(segments, info["alpha"])
    ranked = dict.fromkeys([*differing, *leading(values.max(axis=1), None)])
    shown = list(ranked)[: top and min(top, max(MAX_POINTS // values.shape[1], 2))]
    notes = [
        f"By {label(info['by'])}",
        shown_of(len(shown), len(values)),
        f"Lines: {100 * (1 - info['alpha']):g}% intervals",
    ]
    in_loss = (
        info if info["segment_loss"] == info["loss"] else {"loss": info["segment_loss"], "is_negated_score": False}
    )
    margins = (by_segment(segments, "ci_high") - values).loc[shown]
    ax = draw_side_by_side(
        values.loc[shown],
        pd.DataFrame(False, shown, values.columns),
        canvas,
        quantity=f"{change_in_loss(in_loss)}, given the other features",
        title=". ".join(filter(None, notes)),
        margins=margins,
        differing=differing,
    )
    # The long intervals of a segment of a few rows may run off the picture, so that they do not squash all others.
    is_typical = margins.max() <= MAX_WIDTH * margins.max().median()
    low, high = ((values.loc[shown] + sign * margins).loc[:, is_typical].stack() for sign in (-1, 1))
    if not is_typical.all() and high.max() > low.min():
        ax.set_xlim(min(low.min(), 0), 1.05 * high.max())
    return ax
