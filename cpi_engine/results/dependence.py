"""The result of `dependence`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cpi_engine import tuning
from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.plots.several import draw_dependence
from cpi_engine.results.display import Page
from cpi_engine.results.result_file import (
    pickled_fields,
    restored_table,
    result_json,
    stored_table,
    versioned,
    with_nulls,
)

DEPENDENCE_FORMAT = "cpi-dependence", 1


@public
class Dependence:
    """What the other columns of a table say about each.

    Attributes
    ----------
    r_squared
        By column, from 0 to 1: the share of its variance that the others predict, on new rows. Numbers count by their
        ranks. If more of a number's spread is predicted than of its mean, it is that share. NaN for a constant.
    stand_ins
        A frame of `feature`, `stand_in` and `r_squared`. For each column it has up to five others, the best first, and
        the R² that is reached once each is added.
    groups
        ``{name: members}`` of the columns that stand in for each other.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets
    >>> found = cpi.dependence(datasets.load_diabetes(as_frame=True).data)
    """

    def __init__(
        self, *, r_squared: pd.Series, stand_ins: pd.DataFrame, groups: dict[str, list[str]], pairs: pd.DataFrame
    ) -> None:
        self.r_squared, self.stand_ins, self.groups, self._pairs = r_squared, stand_ins, groups, pairs

    def plot(self, *, ax: Any = None) -> Any:
        """Draw how well each column alone predicts each other, with the groups framed, and return the Axes.

        Examples
        --------
        >>> ax = found.plot()
        """
        drawn = {name: members for name, members in self.groups.items() if set(members) <= set(self._pairs.index)}
        return draw_dependence(self._pairs, drawn, ax)

    def save(self, path: PathLike) -> None:
        """Write it as JSON, which `load_result` reads back.

        Examples
        --------
        >>> found.save("dependence.json")
        """
        with replacing(path) as file:
            file.write(dependence_json(self).encode())

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def __getstate__(self) -> dict[str, Any]:
        return versioned(DEPENDENCE_FORMAT, dependence_content(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = "r_squared", "stand_ins", "groups", "pairs"
        Dependence.__init__(self, **pickled_fields(state, DEPENDENCE_FORMAT, dependence_fields, *names))

    def _page(self) -> Page:
        notes = [
            "r_squared: the share of a column's variance that all the others predict. Numbers count by their ranks. "
            "stand_ins: the few that carry most of that, with the share that is reached once each is added.",
            *(f"Group: {', '.join(members)}" for members in self.groups.values()),
        ]
        return Page("What the other columns say about each", {"": dependence_table(self)}, notes)


def pairs_of_columns(dependence: Dependence) -> pd.DataFrame:
    """Return the R² that each column alone reaches for each other. It covers at most 1,000 of them."""
    return dependence._pairs


def stand_ins_of(dependence: Dependence, members: Sequence[str]) -> list[str]:
    """Name the stand-ins of a column. Those of a group are the outsiders that are most like any member."""
    stand_ins, pairs = dependence.stand_ins, dependence._pairs
    if len(members) == 1:
        return stand_ins["stand_in"][stand_ins["feature"] == members[0]].tolist()
    is_member = pairs.index.isin(members)
    likeness = pairs.loc[is_member, ~is_member].max()
    return likeness[likeness >= 0.1].nlargest(3).index.tolist()


def dependence_table(dependence: Dependence) -> pd.DataFrame:
    stand_ins, r_squared = dependence.stand_ins, dependence.r_squared
    named = stand_ins["stand_in"].astype(str) + stand_ins["r_squared"].map(" ({:.2f})".format).astype(str)
    words = named.groupby(stand_ins["feature"]).agg(", ".join).reindex(r_squared.index, fill_value="")
    table = pd.DataFrame({"r_squared": r_squared.round(2), "stand_ins": words})
    return table.sort_values("r_squared", ascending=False, kind="stable")


def stand_in_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["feature", "stand_in", "r_squared"]).astype({"r_squared": float})


def dependence_json(dependence: Dependence) -> str:
    return result_json(versioned(DEPENDENCE_FORMAT, dependence_content(dependence)))


def dependence_content(dependence: Dependence) -> dict[str, Any]:
    return {
        "r_squared": with_nulls(dependence.r_squared).to_dict(),
        "stand_ins": dependence.stand_ins.to_numpy().tolist(),
        "groups": dependence.groups,
        "pairs": stored_table(dependence._pairs),
    }


def dependence_fields(content: dict[str, Any]) -> dict[str, Any]:
    names = pd.Index(content["pairs"]["index"], name="feature")
    is_whole = len(names) < tuning.MAX_COLUMNS
    if is_whole and not all(member in names for members in content["groups"].values() for member in members):
        raise ValueError("its groups do not fit its columns")
    return {
        "r_squared": pd.Series(content["r_squared"], dtype=float, name="r_squared").rename_axis("feature"),
        "stand_ins": stand_in_frame(content["stand_ins"]),
        "groups": content["groups"],
        "pairs": restored_table(content["pairs"], names, "feature"),
    }
