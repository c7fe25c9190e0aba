"""The steps of a pipeline that come before its forest."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cpi_engine.data.alignment import align, as_table, default_names, is_foreign_frame
from cpi_engine.data.feature import Feature
from cpi_engine.data.tables import own_columns
from cpi_engine.pickles import public


@public
@dataclass(frozen=True, kw_only=True, eq=False)
class Transform:
    """How raw columns become a model's features, row by row.

    The engine finds out for itself which features depend on which column.

    Attributes
    ----------
    inputs
        The raw columns. The command reads one that has `categories` as text.
    function
        From the raw columns, in the order of `inputs`, to a table with one column per feature. A frame of polars or
        Arrow is given as it is, and as a pandas frame if the function fails on that.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> squares = cpi.Transform(inputs=[cpi.Feature()], function=lambda X: X**2)
    """

    inputs: tuple[Feature, ...]
    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", tuple(self.inputs))

    def apply(self, X: Any) -> Any:
        """The features of the user's X, whose columns are found as `importance` finds them.

        Examples
        --------
        >>> squares.apply([[2], [3]]).tolist()
        [[4], [9]]
        """
        if is_foreign_frame(X):
            with suppress(Exception):  # the steps may have been written for pandas
                return as_table(self.function(own_columns(X, self.inputs)))
        table = align(X, self.inputs)[0].copy()  # a step may work in place
        if isinstance(table, pd.DataFrame) and self.inputs[0].name is not None:
            table.columns = default_names(self.inputs)
        return as_table(self.function(table))
