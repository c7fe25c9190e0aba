"""The result of `proxies`, and its findings in words. An absence is only ever given as an upper bound."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from cpi_engine.plots.canvas import label, shown_of
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import Page, plain_number, require_kind, wrap
from cpi_engine.results.result import (
    Content,
    Result,
    with_nulls,
)
from cpi_engine.text import printable, unknown_choice

PROXIES_KINDS = ("outcomes", "carriers")
INDEXES = {"predictability": ["column"], "outcomes": ["column", "level"], "carriers": ["column", "feature"]}
MAX_DRAWN = 15
CAVEAT = (
    "None of this is a legal finding. A gap does not show discrimination, and a small one does not rule it out. A "
    "better model than ours may predict a column better."
)
CHANCE = {"AUC": 0.5, "R²": 0.0}
MIN_ROWS = 20
MAX_CARRIERS, MIN_CARRIED = 4, 0.05


class Proxies(Result, file_format="cpi-proxies", version=1):
    """What a model's inputs give away of protected columns, and how its predictions differ by them.

    Attributes
    ----------
    predictability
        By column: the `measure`, its `value`, `ci_low` and `ci_high`. It says how well our own models predict the
        column from the model's inputs, out of fold. It is the R² for a number. Otherwise it is the AUC of the `level`
        that is told best from the rest.
    outcomes
        By column and level: the number of `rows` and the mean `prediction`. For classes also the `rate` of decisions
        for the last class, and its `ratio` to the rate of the level with the most rows. Each has an interval, as
        `rate_low` and `rate_high`. A number with over ten values is cut into five bands.
    carriers
        By column and feature: the `share` of the gap between the levels' predictions that goes when the feature is
        exchanged across them. Below 0, the feature narrows the gap.
    info
        The model, notes and warnings. Of several classes or targets, `outputs` names the one that differs most, which
        the tables follow.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> found = cpi.proxies(linear_model.LinearRegression().fit(X.drop(columns="sex"), y), X, "sex")
    """

    def __init__(
        self, *, predictability: pd.DataFrame, outcomes: pd.DataFrame, carriers: pd.DataFrame, info: dict[str, Any]
    ) -> None:
        self.predictability = predictability
        self.outcomes = outcomes
        self.carriers = carriers
        self.info = info

    def plot(self, kind: str = "outcomes", *, column: str | None = None, ax: Any = None) -> Any:
        """Draw a protected column's ``"outcomes"`` or ``"carriers"``, by default the first's, and return the Axes.

        Examples
        --------
        >>> ax = found.plot("carriers")
        """
        require_kind(kind, PROXIES_KINDS)
        column = self.predictability.index[0] if column is None else column
        if column not in self.predictability.index:
            raise unknown_choice("protected column", column, self.predictability.index)
        output = self.info["outputs"][column]
        if kind == "carriers":
            shares = self.carriers.loc[column, "share"]
            shown = shares[shares.abs().rank(ascending=False, method="first", na_option="bottom") <= MAX_DRAWN]
            table = pd.DataFrame({"value": shown, "low": shown, "high": shown, "collapsed": False})
            quantity, title = f"Share of the gap by {label(column)}", shown_of(len(shown), len(shares))
            return draw_values(table, "bar", ax, horizontal=True, quantity=quantity, title=title)
        outcomes = self.outcomes.loc[column]
        name = "rate" if outcomes["rate"].notna().any() else "prediction"
        table = outcomes[[name, f"{name}_low", f"{name}_high"]].set_axis(["value", "low", "high"], axis=1)
        quantity = "Share of decisions for" if name == "rate" else "Mean prediction of"
        quantity = "Mean prediction" if output is None else f"{quantity} {label(output)}"
        title = f"By {label(column)}. Lines: {100 * (1 - self.info['alpha']):g}% intervals"
        return draw_values(table.assign(collapsed=False), "bar", ax, horizontal=True, quantity=quantity, title=title)

    def _content(self) -> Content:
        tables = {name: with_nulls(getattr(self, name).reset_index()).to_dict("list") for name in INDEXES}
        return tables | {"info": self.info}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        tables = {}
        for name, index in INDEXES.items():
            table = pd.DataFrame(content[name], dtype=object)
            numbers = table.columns.difference([*index, "measure", "level"])
            table = table.astype({column: int if column == "rows" else float for column in numbers})
            tables[name] = table.set_index(index)
        return cls(info=content["info"], **tables)

    def _page(self) -> Page:
        info, columns = self.info, self.predictability.index
        findings = [wrap(" ".join(sentences_on(self, column))) for column in columns]
        heading = "\n\n".join([f"{printable(info['model'])} on {info['n_rows']:,} rows", *findings])
        tables = {f"By {printable(column)}:": levels_table(self.outcomes.loc[column]) for column in columns}
        brackets = f"In brackets: {100 * (1 - info['alpha']):g}% intervals."
        return Page(heading, tables, [f"{brackets} {CAVEAT}", *info["notes"], *info["warnings"]])

    def _main_table(self) -> pd.DataFrame:
        return self.outcomes


def sentences_on(found: Proxies, column: str) -> list[str]:
    predictability, outcomes, carriers = (getattr(found, name).loc[column] for name in INDEXES)
    return list(about_column(column, predictability, outcomes, carriers, found.info))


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
    if (outcomes["rows"] >= MIN_ROWS).sum() >= 2:
        outcomes = outcomes[outcomes["rows"] >= MIN_ROWS]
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
    shares = carriers["share"][carriers["share"] >= MIN_CARRIED][:MAX_CARRIERS]
    if is_clear and len(shares):
        named = ", ".join(f"{_quoted(feature)} ({share:.0%})" for feature, share in shares.items())
        yield f"The gap in predictions is carried chiefly by {named}."


def _on_widest_gap(outcomes: pd.DataFrame, task: str) -> str:
    if not (outcomes["prediction_low"] < outcomes["prediction_high"])[outcomes["rows"] < MIN_ROWS].all():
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
