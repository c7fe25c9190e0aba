"""The result of `proxies`."""

from typing import Any

import pandas as pd

from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.plots.canvas import label, shown_of
from cpi_engine.plots.single import draw_values
from cpi_engine.results.display import Page, wrap
from cpi_engine.results.plotting import require_kind
from cpi_engine.results.proxies_text import CAVEAT, about_column, levels_table
from cpi_engine.results.result_file import pickled_fields, result_json, versioned, with_nulls
from cpi_engine.text import printable, unknown_choice

PROXIES_FORMAT = "cpi-proxies", 1
PROXIES_KINDS = ("outcomes", "carriers")
INDEXES = {"predictability": ["column"], "outcomes": ["column", "level"], "carriers": ["column", "feature"]}
MOST_DRAWN = 15


@public
class Proxies:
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
            shown = shares[shares.abs().rank(ascending=False, method="first", na_option="bottom") <= MOST_DRAWN]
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

    def save(self, path: PathLike) -> None:
        """Write it as JSON, which `load_result` reads back.

        Examples
        --------
        >>> found.save("proxies.json")
        """
        with replacing(path) as file:
            file.write(proxies_json(self).encode())

    def __repr__(self) -> str:
        return proxies_page(self).text()

    def _repr_html_(self) -> str:
        return proxies_page(self).html()

    def __getstate__(self) -> dict[str, Any]:
        tables = {name: with_nulls(getattr(self, name).reset_index()).to_dict("list") for name in INDEXES}
        return versioned(PROXIES_FORMAT, tables | {"info": self.info})

    def __setstate__(self, state: dict[str, Any]) -> None:
        Proxies.__init__(self, **pickled_fields(state, PROXIES_FORMAT, proxies_fields))


def sentences_on(found: Proxies, column: str) -> list[str]:
    predictability, outcomes, carriers = (getattr(found, name).loc[column] for name in INDEXES)
    return list(about_column(column, predictability, outcomes, carriers, found.info))


def proxies_page(found: Proxies, warnings: bool = True) -> Page:
    info, columns = found.info, found.predictability.index
    findings = [wrap(" ".join(sentences_on(found, column))) for column in columns]
    heading = "\n\n".join([f"{printable(info['model'])} on {info['n_rows']:,} rows", *findings])
    tables = {f"By {printable(column)}:": levels_table(found.outcomes.loc[column]) for column in columns}
    brackets = f"In brackets: {100 * (1 - info['alpha']):g}% intervals."
    return Page(heading, tables, [f"{brackets} {CAVEAT}", *info["notes"], *(info["warnings"] * warnings)])


def proxies_json(found: Proxies) -> str:
    return result_json(found.__getstate__())


def proxies_fields(content: dict[str, Any]) -> dict[str, Any]:
    fields = {"info": content["info"]}
    for name, index in INDEXES.items():
        table = pd.DataFrame(content[name], dtype=object)
        numbers = table.columns.difference([*index, "measure", "level"])
        table = table.astype({column: int if column == "rows" else float for column in numbers})
        fields[name] = table.set_index(index)
    return fields
