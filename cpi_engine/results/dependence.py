"""The result of `dependence`."""

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from cpi_engine import tuning
from cpi_engine.plots.several import draw_dependence
from cpi_engine.results.display import Page
from cpi_engine.results.result import (
    Content,
    Result,
    by_label,
    restored_table,
    stored_table,
)


class Dependence(Result, file_format="cpi-dependence", version=1):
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

    def _content(self) -> Content:
        return {
            "r_squared": by_label(self.r_squared),
            "stand_ins": self.stand_ins.to_numpy().tolist(),
            "groups": self.groups,
            "pairs": stored_table(self._pairs),
        }

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        names = pd.Index(content["pairs"]["index"], name="feature")
        is_whole = len(names) < tuning.MAX_COLUMNS
        if is_whole and not all(member in names for members in content["groups"].values() for member in members):
            raise ValueError("its groups do not fit its columns")
        return cls(
            r_squared=pd.Series(content["r_squared"], dtype=float, name="r_squared").rename_axis("feature"),
            stand_ins=stand_in_frame(content["stand_ins"]),
            groups=content["groups"],
            pairs=restored_table(content["pairs"], names, "feature"),
        )

    def _main_table(self) -> pd.DataFrame:
        stand_ins, r_squared = self.stand_ins, self.r_squared
        named = stand_ins["stand_in"].astype(str) + stand_ins["r_squared"].map(" ({:.2f})".format).astype(str)
        words = named.groupby(stand_ins["feature"]).agg(", ".join).reindex(r_squared.index, fill_value="")
        table = pd.DataFrame({"r_squared": r_squared.round(2), "stand_ins": words})
        return table.sort_values("r_squared", ascending=False, kind="stable")

    def _page(self) -> Page:
        notes = [
            "r_squared: the share of a column's variance that all the others predict. Numbers count by their ranks. "
            "stand_ins: the few that carry most of that, with the share that is reached once each is added.",
            *(f"Group: {', '.join(members)}" for members in self.groups.values()),
        ]
        return Page("What the other columns say about each", {"": self._main_table()}, notes)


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


def stand_in_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["feature", "stand_in", "r_squared"]).astype({"r_squared": float})
