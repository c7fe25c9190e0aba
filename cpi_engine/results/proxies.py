"""The result of `proxies`."""

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from cpi_engine.plots.canvas import in_percent, label, shown_of
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import Page, require_kind, wrap
from cpi_engine.results.proxies_text import MIN_ROWS, about_inputs, about_outcomes, followed_in_words, levels_tables
from cpi_engine.results.result import (
    Content,
    Result,
    with_nulls,
)
from cpi_engine.text import printable, unknown_choice

PROXIES_KINDS = ("outcomes", "carriers")
INDEXES = {
    "predictability": ["column"],
    "outcomes": ["column", "level"],
    "carriers": ["column", "feature"],
    "giveaways": ["column", "feature"],
}
MAX_DRAWN, MAX_LINES = 15, 30
CAVEAT = (
    "None of this is a legal finding. A gap does not show discrimination, and a small one does not rule it out. A "
    "better model than ours may predict a column better."
)


class Proxies(Result, file_format="cpi-proxies", version=2):
    """What a model's inputs give away of protected columns, and how its predictions differ by them.

    Attributes
    ----------
    predictability
        By column: the `measure`, its `value`, `ci_low` and `ci_high`. It says how well our own models predict the
        column from the model's inputs, out of fold. It is the R² for a number. Otherwise it is the AUC of the `level`
        that is told best from the rest.
    giveaways
        By column and feature, the strongest first: the inputs that reveal the column, and the `value` of that measure
        which is reached as each is added. A column that is not shown to be predicted has none.
    outcomes
        By column and level: the number of `rows` and the mean `prediction`. For classes also the `rate` of decisions
        for the favourable class, or else the last, and its `ratio` to that of the reference level. With y also what was
        `observed`, and for classes the `true_positive_rate` and `false_positive_rate` of that class. Each has an
        interval, as `rate_low` and `rate_high`. A number with over ten values is cut into five bands. Two columns also
        get their crossing, as in ``outcomes.loc["sex × race"]``.
    carriers
        By column and feature: the `share` of the gap between the levels' predictions that goes when the feature is
        exchanged across them. Below 0, the feature narrows the gap.
    info
        The model, notes and warnings. Of several classes or targets, `outputs` names the one that differs most, which
        the tables follow. `reference` names the level that each column's ratios are to.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> found = cpi.proxies(linear_model.LinearRegression().fit(X.drop(columns="sex"), y), X, "sex")
    """

    def __init__(
        self,
        *,
        predictability: pd.DataFrame,
        giveaways: pd.DataFrame,
        outcomes: pd.DataFrame,
        carriers: pd.DataFrame,
        info: dict[str, Any],
    ) -> None:
        self.predictability = predictability
        self.giveaways = giveaways
        self.outcomes = outcomes
        self.carriers = carriers
        self.info = info

    def plot(self, kind: str = "outcomes", *, column: str | None = None, ax: Any = None) -> Any:
        """Draw a protected column's ``"outcomes"`` or ``"carriers"``, by default the first's, and return the Axes.

        Levels of under 20 rows are not drawn, unless all are that small.

        Examples
        --------
        >>> ax = found.plot("carriers")
        """
        require_kind(kind, PROXIES_KINDS)
        column = self.predictability.index[0] if column is None else column
        known = self.predictability.index.tolist() if kind == "carriers" else columns_and_crossings(self)
        if column not in known:
            raise unknown_choice("protected column", column, known)
        output = followed_in_words(column, self.info)
        if kind == "carriers":
            shares = self.carriers.loc[column, "share"]
            shown = shares[shares.abs().rank(ascending=False, method="first", na_option="bottom") <= MAX_DRAWN]
            table = pd.DataFrame({"value": shown, "low": shown, "high": shown, "collapsed": False})
            quantity, title = f"Share of the gap by {label(column)}", shown_of(len(shown), len(shares))
            return in_percent(draw_values(table, "bar", ax, horizontal=True, quantity=quantity, title=title))
        every = self.outcomes.loc[column]
        outcomes = every[every["rows"] >= MIN_ROWS] if every["rows"].max() >= MIN_ROWS else every
        name = "rate" if outcomes["rate"].notna().any() else "prediction"
        table = outcomes[[name, f"{name}_low", f"{name}_high"]].set_axis(["value", "low", "high"], axis=1)
        quantity = "Share of decisions for" if name == "rate" else "Mean prediction of"
        quantity = "Mean prediction" if output is None else f"{quantity} {label(output)}"
        title = f"By {label(column)}. Lines: {100 * (1 - self.info['alpha']):g}% intervals"
        if n_small := len(every) - len(outcomes):
            title += f"\nWithout {n_small} of under {MIN_ROWS} rows"
        ax = draw_values(table.assign(collapsed=False), "bar", ax, horizontal=True, quantity=quantity, title=title)
        return in_percent(ax) if self.info["task"] == "classification" else ax

    def _content(self) -> Content:
        tables = {name: with_nulls(getattr(self, name).reset_index()).to_dict("list") for name in INDEXES}
        return tables | {"info": self.info}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        """Format 1 has no giveaways, and its ratios are to the level with the most rows."""
        tables = {"giveaways": giveaways_frame([])}
        for name in INDEXES if "giveaways" in content else list(INDEXES)[:-1]:
            table, index = pd.DataFrame(content[name], dtype=object), INDEXES[name]
            numbers = table.columns.difference([*index, "measure", "level"])
            table = table.astype({column: int if column == "rows" else float for column in numbers})
            tables[name] = table.set_index(index)
        # The interval of the reference's own ratio is 1 to 1.
        ranked = tables["outcomes"].assign(is_one=lambda table: table["ratio_low"] == table["ratio_high"])
        references = dict(ranked.sort_values(["is_one", "rows"]).index.tolist())
        info = content["info"]
        return cls(
            info=info if "reference" in info else info | {"reference": references, "is_favourable": False}, **tables
        )

    def _page(self) -> Page:
        info, columns = self.info, columns_and_crossings(self)
        findings = ["\n".join(map(wrap, [f"{column}:", *sentences_on(self, column)])) for column in columns]
        heading = "\n\n".join([f"{printable(info['model'])} on {info['n_rows']:,} rows", *findings])
        tables = {
            f"{start} {printable(column)}:": table
            for column in columns
            for start, table in zip(("By", "Observed, by"), tables_on(self, column), strict=False)
        }
        brackets = f"In brackets: {100 * (1 - info['alpha']):g}% intervals."
        is_cut = self.outcomes.index.get_level_values("column").value_counts().max() > MAX_LINES
        cut = [f"Only the {MAX_LINES} largest levels are shown."] if is_cut else []
        return Page(heading, tables, [f"{brackets} {CAVEAT}", *cut, *info["notes"]], info["warnings"])

    def _main_table(self) -> pd.DataFrame:
        return self.outcomes


def giveaways_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["column", "feature", "value"]).astype({"value": float})
    return table.set_index(INDEXES["giveaways"])


def columns_and_crossings(found: Proxies) -> list[str]:
    return found.outcomes.index.unique("column").tolist()


def sentences_on(found: Proxies, column: str) -> list[str]:
    """Say what was found of a protected column, or of a crossing of two."""
    outcomes, sentences, carriers = found.outcomes.loc[column], list[str](), pd.Series(dtype=float)
    if column in found.predictability.index:
        giveaways = [feature for name, feature in found.giveaways.index if name == column]
        sentences += about_inputs(column, found.predictability.loc[column], giveaways, len(outcomes), found.info)
        carriers = found.carriers.loc[column, "share"]
    return [*sentences, *about_outcomes(column, outcomes, carriers, found.info)]


def tables_on(found: Proxies, column: str) -> list[pd.DataFrame]:
    """Of many levels, only the largest are shown."""
    outcomes = found.outcomes.loc[column]
    return levels_tables(outcomes[outcomes["rows"].rank(ascending=False, method="first") <= MAX_LINES], found.info)
