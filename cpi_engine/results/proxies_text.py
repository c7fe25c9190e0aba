"""The findings on a protected column, in words. An absence is only ever given as an upper bound.

Each sentence is made from one value, such as a `Gap`, so that two cannot disagree.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cpi_engine.data import is_missing_level
from cpi_engine.results.display import class_in_words, plain_number
from cpi_engine.text import quoted

CHANCE = {"AUC": 0.5, "R²": 0.0}
MIN_ROWS = 20
MAX_CARRIERS, MIN_CARRIED = 4, 0.05
MAX_GIVEAWAYS = 3
FOUR_FIFTHS = 0.8
HEADINGS = {"true_positive_rate": "true positive rate", "false_positive_rate": "false positive rate"}


def is_predicted(predictability: Mapping[str, Any], least: float = 0.005) -> bool:
    """Tell whether the whole interval lies more than that above chance."""
    return bool(predictability["ci_low"] > CHANCE[predictability["measure"]] + least)


def about_inputs(
    name: str, predictability: Mapping[str, Any], giveaways: list[str], n_levels: int, info: dict[str, Any]
) -> Iterator[str]:
    inputs = "model's inputs"
    if name in info["read"]:
        inputs = "model's other inputs"
        yield f"The model is given {quoted(name)} itself. It predicts differently for rows that differ only in that."
    measure, value, low, high, level = (
        predictability[key] for key in ("measure", "value", "ci_low", "ci_high", "level")
    )
    chance = f"where {CHANCE[measure]:g} is chance"
    if np.isnan(high):
        yield f"The rows are too few to say how well the {inputs} predict {quoted(name)}."
    elif not is_predicted(predictability):
        bound = f"an {measure} of at most {max(high, CHANCE[measure]):.2f}"
        yield f"From the {inputs}, our models predict {quoted(name)} with {bound}, {chance}."
    else:
        which = f" being {quoted(level)}" if measure == "AUC" and n_levels > 2 else ""
        reached = f"an {measure} of {_interval('{:.2f}'.format, value, low, high)}"
        yield f"The {inputs} predict {quoted(name)}{which} with {reached}, {chance}."
        if giveaways:
            yield f"It is given away most by {', '.join(map(quoted, giveaways[:MAX_GIVEAWAYS]))}."


class Gap(NamedTuple):
    """Holds the lines of the two levels that differ most surely. It `is_clear` if chance could not explain that."""

    high: pd.Series
    low: pd.Series
    is_clear: bool


def gap_in(outcomes: pd.DataFrame, alpha: float) -> Gap:
    """Compare the mean predictions, by the inner ends of their intervals. The test allows for that choice."""
    top = outcomes["prediction_low"].fillna(outcomes["prediction"]).idxmax()
    bottom = outcomes["prediction_high"].fillna(outcomes["prediction"]).drop(top).idxmin()
    low, high = sorted((outcomes.loc[bottom], outcomes.loc[top]), key=lambda level: level["prediction"])
    margin = np.hypot(high["prediction"] - high["prediction_low"], low["prediction_high"] - low["prediction"])
    n_pairs = len(outcomes) * (len(outcomes) - 1) / 2
    return Gap(
        high, low, bool(high["prediction"] - low["prediction"] > margin * ndtri(alpha / 2 / n_pairs) / ndtri(alpha / 2))
    )


def leading_levels(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Keep the levels that may lead a finding: those that are known, and have rows enough."""
    large = outcomes[outcomes["rows"] >= MIN_ROWS]
    known = large[[not is_missing_level(level) for level in large.index]]
    return known if len(known) > 1 else large


def about_outcomes(name: str, outcomes: pd.DataFrame, carriers: pd.Series, info: dict[str, Any]) -> Iterator[str]:
    outcomes = outcomes.rename(index=str)
    large = leading_levels(outcomes)
    if len(large) < 2:
        yield f"Fewer than two levels have {MIN_ROWS} rows, so none are compared."
        return
    gap, of_all = gap_in(large, info["alpha"]), gap_in(outcomes, info["alpha"])
    yield from _about_rates(name, outcomes, large, info)
    yield from _about_means(name, gap, info)
    if gap.is_clear and len(shares := carriers[carriers >= MIN_CARRIED][:MAX_CARRIERS]):
        named = ", ".join(f"{quoted(feature)} ({share:.0%})" for feature, share in shares.items())
        yield f"The gap in predictions is carried chiefly by {named}."
    elif of_all.is_clear and not gap.is_clear and (minor := {of_all.high.name, of_all.low.name} - set(large.index)):
        yield f"Among the small or missing levels, {quoted(min(minor))} does differ from some other."
    elif not gap.is_clear:
        yield _on_widest_gap(outcomes, info["task"])


def followed_in_words(name: str, info: dict[str, Any]) -> str | None:
    output = info["outputs"][name]
    return None if output is None else class_in_words(output, info.get("target"), info.get("classes", ()))


def _about_means(name: str, gap: Gap, info: dict[str, Any]) -> Iterator[str]:
    levels, output = (gap.high, gap.low), followed_in_words(name, info)
    what = "probability" if info["task"] == "classification" else "prediction"
    what += "" if output is None else f" of {quoted(output)}"
    as_text = _as_text(info, gap.high["prediction"] - gap.low["prediction"] or abs(gap.high["prediction"]))
    means = " and ".join(f"{as_text(level['prediction'])} for {quoted(level.name)}" for level in levels)
    yield f"The mean {what} is {means}{'' if gap.is_clear else '; chance could explain that'}."
    if "observed" in gap.high:
        yield f"What was observed is {' and '.join(as_text(level['observed']) for level in levels)}."


def _as_text(info: dict[str, Any], size: float) -> Callable[[float], str]:
    """Write means so that a difference of this `size` shows."""
    if info["task"] != "classification":
        return partial(plain_number, size=size)
    decimals = int(np.clip(-2 - np.floor(np.log10(size)), 1, 6)) if size > 0 else 1
    return f"{{:.{decimals}%}}".format


def _on_widest_gap(outcomes: pd.DataFrame, task: str) -> str:
    low, high = outcomes["prediction_low"], outcomes["prediction_high"]
    if high.isna().any() or not (low < high)[outcomes["rows"] < MIN_ROWS].all():
        return "The rows are too few to bound the true gap."
    widest = high.max() - low.min()
    bound = f"{100 * min(widest, 1):.1f} percentage points" if task == "classification" else plain_number(widest)
    return f"Between any two levels, the true gap may be up to {bound}."


def _about_rates(name: str, outcomes: pd.DataFrame, large: pd.DataFrame, info: dict[str, Any]) -> Iterator[str]:
    """Hold one level against the reference: that with the lowest favourable rate, or else the most surely different."""
    if outcomes["rate"].isna().all():
        return
    reference = outcomes.loc[str(info["reference"][name])]
    others = large.drop(reference.name, errors="ignore")
    apart = np.maximum(others["rate_low"] - reference["rate"], reference["rate"] - others["rate_high"])
    level = others.loc[others["rate"].idxmin() if info["is_favourable"] else apart.idxmax()]
    rates = " and ".join(f"{each['rate']:.1%} of {quoted(each.name)}" for each in (level, reference))
    ratio = level[["ratio", "ratio_low", "ratio_high"]]
    of_ratio = "" if np.isnan(level["ratio"]) else f", a ratio of {_interval('{:.2f}'.format, *ratio)}"
    if info.get("cutoff") and info.get("classes"):
        last = class_in_words(info["classes"][-1], info.get("target"), info["classes"])
        yield f"The cutoff decides for {quoted(last)} above a probability of {info['cutoff']:g}."
    yield f"The model decides for {quoted(followed_in_words(name, info))} in {rates}{of_ratio}."
    if of_ratio and info["is_favourable"]:
        yield _on_four_fifths(level["ratio"], level["ratio_high"], others["ratio_low"].min())


def _on_four_fifths(lowest: float, its_high: float, lowest_low: float) -> str:
    if its_high < FOUR_FIFTHS:
        return "That is clearly below four fifths."
    if lowest < FOUR_FIFTHS:
        return "That is below four fifths, but its interval reaches above."
    if lowest_low < FOUR_FIFTHS:
        return "That is not below four fifths, but these rows cannot rule out a ratio that is."
    return "That is clearly above four fifths."


def levels_tables(outcomes: pd.DataFrame, info: dict[str, Any]) -> list[pd.DataFrame]:
    """Return what the model gives each level, and then any table of what was observed. Intervals are in brackets."""
    width = (outcomes["prediction_high"] - outcomes["prediction_low"]).median()
    as_mean = _as_text(info, 10 * width if width > 0 else outcomes["prediction"].abs().max())
    as_rate, as_ratio = "{:.1%}".format, "{:.2f}".format
    of_model = {"prediction": as_mean, "rate": as_rate, "ratio": as_ratio}
    of_y = {"observed": as_mean, **dict.fromkeys(HEADINGS, as_rate)}
    tables = [outcomes[["rows"]].copy(), pd.DataFrame(index=outcomes.index)]
    for table, formats in zip(tables, (of_model, of_y), strict=True):
        for name, as_text in formats.items():
            if name in outcomes and outcomes[name].notna().any():
                numbers = outcomes[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
                table[HEADINGS.get(name, name)] = [_interval(as_text, *line) for line in numbers]
    if "observed" in tables[1]:
        tables[1].insert(0, "prediction", outcomes["prediction"].map(as_mean))
    return [table.set_axis(pd.Index(map(str, table.index), name="level")) for table in tables if table.shape[1]]


def _interval(as_text: Callable[[float], str], value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{as_text(value)} ({as_text(low)} to {as_text(high)})" if low < high else as_text(value)
