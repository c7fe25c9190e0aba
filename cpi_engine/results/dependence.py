"""The result of `dependence`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cpi_engine.files import PathLike, replacing
from cpi_engine.pickles import public
from cpi_engine.plots.several import draw_dependence
from cpi_engine.results.display import Page
from cpi_engine.results.result_file import restored_table, result_json, stored_table, with_nulls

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
        return draw_dependence(self._pairs, self.groups, ax)

    def save(self, path: PathLike) -> None:
        """Write it as JSON, which `load_result` reads back.

        Examples
        --------
        >>> found.save("dependence.json")
        """
        with replacing(path) as file:
            file.write(result_json(DEPENDENCE_FORMAT, self._content()).encode())

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _stand_ins_of(self, members: Sequence[str]) -> list[str]:
        """A group's members stand in for each other, so for it they are the outsiders most like any member."""
        if len(members) == 1:
            return self.stand_ins["stand_in"][self.stand_ins["feature"] == members[0]].tolist()
        is_member = self._pairs.index.isin(members)
        likeness = self._pairs.loc[is_member, ~is_member].max()
        return likeness[likeness >= 0.1].nlargest(3).index.tolist()

    def _table(self) -> pd.DataFrame:
        named = self.stand_ins["stand_in"].astype(str) + self.stand_ins["r_squared"].map(" ({:.2f})".format).astype(str)
        words = named.groupby(self.stand_ins["feature"]).agg(", ".join).reindex(self.r_squared.index, fill_value="")
        table = pd.DataFrame({"r_squared": self.r_squared.round(2), "stand_ins": words})
        return table.sort_values("r_squared", ascending=False, kind="stable")

    def _page(self) -> Page:
        notes = [
            "r_squared: the share of a column's variance that all the others predict. Numbers count by their ranks. "
            "stand_ins: the few that carry most of that, with the share that is reached once each is added.",
            *(f"Group: {', '.join(members)}" for members in self.groups.values()),
        ]
        return Page("What the other columns say about each", {"": self._table()}, notes)

    def _content(self) -> dict[str, Any]:
        return {
            "r_squared": with_nulls(self.r_squared).to_dict(),
            "stand_ins": self.stand_ins.to_numpy().tolist(),
            "groups": self.groups,
            "pairs": stored_table(self._pairs),
        }


def stand_in_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["feature", "stand_in", "r_squared"]).astype({"r_squared": float})


def restored_dependence(content: dict[str, Any]) -> Dependence:
    names, groups = pd.Index(content["pairs"]["index"], name="feature"), content["groups"]
    if not all(member in names for members in groups.values() for member in members):
        raise ValueError("its groups do not fit its columns")
    return Dependence(
        r_squared=pd.Series(content["r_squared"], dtype=float, name="r_squared").rename_axis("feature"),
        stand_ins=stand_in_frame(content["stand_ins"]),
        groups=groups,
        pairs=restored_table(content["pairs"], names, "feature"),
    )
