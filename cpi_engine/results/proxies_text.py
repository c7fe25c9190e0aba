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
FEWEST_ROWS = 20
MOST_CARRIERS, LEAST_CARRIED = 4, 0.05


def about_column(
    name: str, predictability: pd.Series, outcomes: pd.DataFrame, carriers: pd.DataFrame, info: dict[str, Any]
) -> Iterator[str]:
    if name in info["read"]:
        yield (
            f"The model is given {_quoted(name)} itself, so it can predict differently for rows that differ in nothing "
            "else. What follows is about its other inputs, and about whole levels."
        )
    yield _on_predictability(name, predictability, len(outcomes))
    output, outcomes = info["outputs"][name], outcomes.rename(index=str)
    if len(outcomes) < 2:  # the others have no row that counts
        return
    if (outcomes["rows"] >= FEWEST_ROWS).sum() >= 2:
        outcomes = outcomes[outcomes["rows"] >= FEWEST_ROWS]
    high, low = _extremes(outcomes, "prediction")
    gap = high["prediction"] - low["prediction"]
    is_clear = gap > np.hypot(high["prediction"] - high["prediction_low"], low["prediction_high"] - low["prediction"])
    what = "probability" if info["task"] == "classification" else "prediction"
    what += "" if output is None else f" of {_quoted(output)}"
    means = (f"{plain_number(level['prediction'])} for {_quoted(level.name)}" for level in (high, low))
    doubt = "" if is_clear else f"; chance could explain that, but {_on_widest_gap(outcomes, info['task'])}"
    yield f"The mean {what} is {' and '.join(means)}{doubt}."
    if outcomes["rate"].notna().any():
        yield _on_rates(output, *_extremes(outcomes, "rate"))
    shares = carriers["share"][carriers["share"] >= LEAST_CARRIED][:MOST_CARRIERS]
    if is_clear and len(shares):
        named = ", ".join(f"{_quoted(feature)} ({share:.0%})" for feature, share in shares.items())
        yield f"The gap in predictions is carried chiefly by {named}."


def _on_widest_gap(outcomes: pd.DataFrame, task: str) -> str:
    if not (outcomes["prediction_low"] < outcomes["prediction_high"])[outcomes["rows"] < FEWEST_ROWS].all():
        return "the rows are too few to bound the true gap"
    widest = outcomes["prediction_high"].max() - outcomes["prediction_low"].min()
    return f"the true gap may be up to {plain_number(min(widest, 1) if task == 'classification' else widest)}"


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


def _extremes(outcomes: pd.DataFrame, column: str) -> tuple[pd.Series, pd.Series]:
    """Return the lines of the two levels that lie furthest apart by the inner ends of their intervals."""
    top = outcomes[f"{column}_low"].fillna(outcomes[column]).idxmax()
    bottom = outcomes[f"{column}_high"].fillna(outcomes[column]).drop(top).idxmin()
    low, high = sorted((outcomes.loc[bottom], outcomes.loc[top]), key=lambda level: level[column])
    return high, low


def _on_rates(output: Any, high: pd.Series, low: pd.Series) -> str:
    """Give the ratio too, if one of the two levels is the one that ratios are to."""
    first, second = (low, high) if high["ratio_low"] == high["ratio_high"] == 1 else (high, low)
    rates = " and ".join(f"{level['rate']:.1%} of {_quoted(level.name)}" for level in (first, second))
    has_ratio = second["ratio_low"] == second["ratio_high"] == 1
    ratio = _interval("{:.2f}".format, *first[["ratio", "ratio_low", "ratio_high"]])
    return f"The model decides for {_quoted(output)} in {rates}{f', a ratio of {ratio}' if has_ratio else ''}."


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
