"""What was found of a protected column, in words. An absence is only ever given as an upper bound."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.results.display import plain_number
from cpi_engine.text import printable

CAVEAT = (
    "None of this is a legal finding. A gap does not show discrimination, and a small one does not rule it out. A "
    "better model than ours may predict a column better."
)
CHANCE = {"AUC": 0.5, "R²": 0.0}
MOST_CARRIERS, LEAST_CARRIED = 4, 0.05


def about_column(
    name: str, predictability: pd.Series, outcomes: pd.DataFrame, carriers: pd.DataFrame, info: dict[str, Any]
) -> Iterator[str]:
    yield _on_predictability(name, predictability, len(outcomes))
    output, outcomes = info["outputs"][name], outcomes.rename(index=str)
    reference = outcomes["rows"].idxmax() if outcomes["ratio"].isna().all() else _reference(outcomes)
    furthest, gap, margin = _furthest(outcomes, reference, "prediction")
    what = f"probability of {_quoted(output)}" if info["task"] == "classification" else "prediction"
    is_clear = abs(gap) > margin
    means = outcomes["prediction"].map(plain_number)
    text = (
        f"The mean {what} is {means[furthest]} for {_quoted(furthest)} and {means[reference]} for {_quoted(reference)}"
    )
    yield (
        f"{text}."
        if is_clear or np.isnan(margin)
        else f"{text}; the true gap may be up to {plain_number(abs(gap) + margin)}."
    )
    if outcomes["rate"].notna().any():
        level, *_ = _furthest(outcomes, reference, "rate")
        rates, ratio = outcomes["rate"], outcomes.loc[level, ["ratio", "ratio_low", "ratio_high"]]
        text = f"The model decides for {_quoted(output)} in {rates[level]:.1%} of {_quoted(level)}"
        text += f" and {rates[reference]:.1%} of {_quoted(reference)}"
        yield f"{text}." if ratio.isna().any() else f"{text}, a ratio of {_interval('{:.2f}'.format, *ratio)}."
    shares = carriers["share"][carriers["share"] >= LEAST_CARRIED][:MOST_CARRIERS]
    if is_clear and len(shares):
        named = ", ".join(f"{_quoted(feature)} ({share:.0%})" for feature, share in shares.items())
        yield f"The gap in predictions is carried chiefly by {named}."


def is_predicted(predictability: pd.Series, least: float = 0.005) -> bool:
    """Tell whether the whole interval lies more than that above chance."""
    return bool(predictability["ci_low"] > CHANCE[predictability["measure"]] + least)


def _on_predictability(name: str, predictability: pd.Series, n_levels: int) -> str:
    measure, value, low, high, level = predictability[["measure", "value", "ci_low", "ci_high", "level"]]
    if np.isnan(high):
        return f"The rows are too few to say how well the model's inputs predict {_quoted(name)}."
    chance = f"where {CHANCE[measure]:g} is chance"
    if not is_predicted(predictability):
        bound = f"an {measure} of at most {max(high, CHANCE[measure]):.2f}"
        return f"From the model's inputs, our models predict {_quoted(name)} with {bound}, {chance}."
    which = f" being {_quoted(level)}" if measure == "AUC" and n_levels > 2 else ""
    reached = f"an {measure} of {_interval('{:.2f}'.format, value, low, high)}"
    return f"The model's inputs predict {_quoted(name)}{which} with {reached}, {chance}."


def _reference(outcomes: pd.DataFrame) -> Any:
    return outcomes.index[(outcomes["ratio_low"] == 1) & (outcomes["ratio_high"] == 1)][0]


def _furthest(outcomes: pd.DataFrame, reference: Any, column: str) -> tuple[Any, float, float]:
    """Return the level that lies furthest from the reference beyond doubt, or else at all; its gap; and the margin."""
    margins = (outcomes[f"{column}_high"] - outcomes[f"{column}_low"]) / 2
    gaps = (outcomes[column] - outcomes[column][reference]).drop(index=[reference], errors="ignore")
    margins = np.hypot(margins[gaps.index], margins[reference])
    beyond_doubt = gaps.abs() - margins
    level = (beyond_doubt if (beyond_doubt > 0).any() else gaps.abs() + margins.fillna(0)).idxmax()
    return level, gaps[level], margins[level]


def levels_table(outcomes: pd.DataFrame) -> pd.DataFrame:
    formats = {"prediction": plain_number, "rate": "{:.1%}".format, "ratio": "{:.2f}".format}
    table = outcomes[["rows"]].set_axis(pd.Index(map(str, outcomes.index), name="level"))
    for name, as_text in formats.items():
        if outcomes[name].notna().any():
            numbers = outcomes[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
            table[name] = [_interval(as_text, *line) for line in numbers]
    return table


def _interval(as_text: Callable[[float], str], value: float, low: float, high: float) -> str:
    return f"{as_text(value)} ({as_text(low)} to {as_text(high)})" if low < high else as_text(value)


def _quoted(name: Any) -> str:
    return f"“{printable(name)}”"
