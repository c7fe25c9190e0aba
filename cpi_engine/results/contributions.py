"""The result of `contributions`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from cpi_engine.data import plain_cells
from cpi_engine.errors import CPIError
from cpi_engine.plots.contributions import draw_all_rows, draw_waterfall
from cpi_engine.results.display import Page, format_cell, group_notes, leading
from cpi_engine.results.other_tools import shap_explanation
from cpi_engine.results.result import Content, Result, restored_table, stored_table
from cpi_engine.text import listing, printable

MAX_SHOWN_ROWS, MAX_SHOWN_GROUPS, MAX_SHOWN_CELLS = 5, 12, 3
ROUNDING = 1e-9


class Contributions(Result, file_format="cpi-contributions", version=1):
    """Each row's prediction, split among groups of related columns. It holds the rows' own values, as does its file.

    Attributes
    ----------
    values
        Rows by groups. `base` plus a row's values is its prediction.
    errors
        The standard error of each value, from the choice of donors and orders. It is 0 if the values are exact.
    base
        The mean prediction of the background.
    predictions
        By row.
    groups
        ``{name: members}``, also for single columns.
    info
        What was explained and how, with notes, warnings and versions.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> parts = cpi.contributions(linear_model.LinearRegression().fit(X, y), X[:20], background=X)
    """

    def __init__(
        self,
        *,
        values: pd.DataFrame,
        errors: pd.DataFrame,
        base: float,
        predictions: pd.Series,
        groups: dict[str, list[str]],
        cells: pd.DataFrame,
        info: dict[str, Any],
    ) -> None:
        self.values, self.errors, self.base, self.predictions = values, errors, base, predictions
        self.groups, self.info = groups, info
        self._cells = {name: plain_cells(column) for name, column in cells.items()}

    def reasons(self, top: int | None = 4) -> pd.DataFrame:
        """The groups that push each row's prediction up most, with the row's own `values` in words.

        The frame has X's labels, with up to `top` lines for each row: `rank`, `group`, `contribution`, `error` and
        `values`. A group that pushes down is no reason, so a row may have fewer lines, or none.

        Examples
        --------
        >>> parts.reasons(top=2).loc[0, "values"].tolist()
        ['bmi = 0.0617', 's1 = -0.04422, s2 = -0.03482, s3 = -0.0434 and 2 more']
        """
        values = self.values.to_numpy()
        ranked = np.argsort(-values, axis=1, kind="stable")[:, : len(leading(self.values.iloc[0], top))]
        least = ROUNDING * np.abs(values).sum(axis=1, keepdims=True)
        rows, ranks = np.nonzero(np.take_along_axis(values, ranked, axis=1) > least)
        columns = ranked[rows, ranks]
        names = self.values.columns[columns].tolist()
        lines = {
            "rank": ranks + 1,
            "group": names,
            "contribution": values[rows, columns],
            "error": self.errors.to_numpy()[rows, columns],
            "values": [self._in_words(row, name) for row, name in zip(rows.tolist(), names, strict=True)],
        }
        return pd.DataFrame(lines, self.values.index[rows])

    def plot(self, row: Any = None, *, ax: Any = None, top: int | None = MAX_SHOWN_GROUPS) -> Any:
        """Draw one row's way from the base to its prediction, or a dot for every row and group. Return the Axes.

        `row` is a label of X's rows, or else a position. The groups beyond the `top` ones are drawn as one.

        Examples
        --------
        >>> ax = parts.plot(row=0)
        """
        quantity = self.info["output"][0].upper() + self.info["output"][1:]
        if row is None and len(self.values) > 1:
            shown = leading(self.values.abs().mean(), top)
            table = self.values[shown]
            if len(others := self.values.columns.drop(shown)):
                table = table.assign(**{f"{len(others)} others": self.values[others].sum(axis=1).to_numpy()})
            return draw_all_rows(table, ax, quantity=f"Contribution to {self.info['output']}")
        position = 0 if row is None else self._position(row)
        steps = self._steps(position, top)
        title = f"Row {printable(self.values.index[position])}"
        return draw_waterfall(steps.set_index("values")["contribution"], self.base, ax, quantity=quantity, title=title)

    def to_shap(self) -> Any:
        """A `shap.Explanation` with a feature for each group, for all of shap's plots.

        Its `data`, by which these colour their dots, is a group's first column.

        Examples
        --------
        >>> parts.to_shap().shape
        (20, 6)
        """
        firsts = [
            pd.to_numeric(pd.Series(self._cells[members[0]]), errors="coerce") for members in self.groups.values()
        ]
        words = [[self._in_words(row, name, is_named=False) for name in self.groups] for row in range(len(self.values))]
        return shap_explanation(
            self.values,
            base_values=np.full(len(self.values), self.base),
            data=np.column_stack(firsts).astype(float),
            display_data=np.array(words, object),
        )

    def _position(self, row: Any) -> int:
        positions = [at for at, label in enumerate(self.values.index) if label == row]
        if len(positions) > 1:
            raise CPIError(f"Several rows have the label {row!r}. Give each its own, as X.reset_index(drop=True) does.")
        if not positions and not (isinstance(row, Integral) and 0 <= int(row) < len(self.values)):
            raise CPIError(f"There is no row {row!r}. The rows are {listing(self.values.index)}.")
        return positions[0] if positions else int(row)

    def _in_words(self, row: int, group: str, most: int = MAX_SHOWN_CELLS, is_named: bool = True) -> str:
        """Say what a row holds in a group. Of dummies, only those that are on count."""
        cells = {member: self._cells[member][row] for member in self.groups[group]}
        words = []
        for member, cell in cells.items():
            if member not in self.info["dummies"]:
                word = format_cell("missing" if cell is None else cell)
                words.append(f"{member} = {word}" if is_named else word)
            elif cell:
                words.append(member)
        return listing(words, most, str) or f"{group}: none"

    def _steps(self, row: int, top: int | None) -> pd.DataFrame:
        """List a row's largest contributions of either sign, and then the sum of the others."""
        values = self.values.iloc[row]
        shown = leading(values.abs(), top)
        steps = pd.DataFrame(
            {"contribution": values[shown], "values": [self._in_words(row, name, 1) for name in shown]}
        )
        if len(others := values.drop(shown)):
            steps.loc[f"{len(others)} others"] = others.sum(), f"{len(others)} others"
        return steps

    def _content(self) -> Content:
        return {
            "info": self.info,
            "base": self.base,
            "groups": self.groups,
            "values": stored_table(self.values),
            "errors": self.errors.to_numpy(),
            "predictions": self.predictions.to_numpy(),
            "cells": self._cells,
        }

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        groups = {name: list(members) for name, members in content["groups"].items()}
        values = restored_table(content["values"], pd.Index(list(groups), name="group"))
        cells = {member: content["cells"][member] for members in groups.values() for member in members}
        return cls(
            values=values,
            errors=pd.DataFrame(np.array(content["errors"], float), values.index, values.columns),
            base=float(content["base"]),
            predictions=pd.Series(np.array(content["predictions"], float), values.index, name="prediction"),
            groups=groups,
            cells=pd.DataFrame(cells, range(len(values)), dtype=object),
            info=content["info"],
        )

    def _main_table(self) -> pd.DataFrame:
        ends = pd.DataFrame({"base": self.base, "prediction": self.predictions})
        return pd.concat([ends, self.values], axis=1)

    def _page(self) -> Page:
        info, n_rows = self.info, len(self.values)
        heading = (
            f"{printable(info['model'])}: contributions to {printable(info['output'])}, which averages "
            f"{format_cell(self.base)} in {info['n_background']:,} rows of background"
        )
        if n_rows > MAX_SHOWN_ROWS:
            sizes = self.values.abs().mean()
            table = pd.DataFrame({"mean size": sizes, "lowest": self.values.min(), "highest": self.values.max()})
            tables = {f"Over {n_rows:,} rows:": table.loc[leading(sizes, MAX_SHOWN_GROUPS)]}
        else:
            tables = {}
            for row, (label, prediction) in enumerate(self.predictions.items()):
                tables[f"Row {printable(label)} gets {format_cell(prediction)}:"] = self._steps(row, MAX_SHOWN_GROUPS)
        notes = [
            "A row's contributions add up to its prediction less that average. They say nothing about causes.",
            self._exactness(),
            *group_notes({name: members for name, members in self.groups.items() if len(members) > 1}),
        ]
        return Page(heading, tables, [*notes, *info["notes"]], info["warnings"])

    def _exactness(self) -> str:
        errors = self.errors.to_numpy()
        if self.info["n_donors"] is None or errors.max() <= ROUNDING * self.values.abs().max(axis=None):
            return "The values are exact for this background."
        return (
            f"The values come from {self.info['n_donors']} donors for each row. Their standard error is "
            f"{errors.mean():.2g} on average, and at most {errors.max():.2g}."
        )
