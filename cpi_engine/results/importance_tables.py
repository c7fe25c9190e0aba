"""The numbers of an `Importance`, which its plots and its file are made from."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.errors import CPIError
from cpi_engine.inference import RowError, holm, inference_table

# The features that may be held fixed; and only the shares above 0, since wide data has too many pairs to hold them all.
Conditioning = tuple[list[str], dict[str, dict[str, float]]]


class ImportanceTables:
    def __init__(
        self,
        *,
        values: pd.Series,
        mc_error: pd.Series,
        per_tree: pd.DataFrame,
        per_output: pd.DataFrame,
        diagnostics: pd.DataFrame,
        conditioning: Conditioning,
        info: dict[str, Any],
        per_row: pd.DataFrame | None = None,
        row_error: RowError | None = None,
        p_needed: pd.Series | None = None,
    ) -> None:
        self.values, self.mc_error, self.per_tree, self.per_output = values, mc_error, per_tree, per_output
        self.per_row, self.diagnostics, self.info = per_row, diagnostics, info
        self._conditioning, self._row_error, self._p_needed = conditioning, row_error, p_needed

    def _conditioning_of(self, features: pd.Index) -> pd.DataFrame:
        columns = pd.Index(self._conditioning[0], name="given")
        shares = np.zeros((len(features), len(columns)))
        for row, name in zip(shares, features, strict=True):
            given = self._conditioning[1].get(name, {})
            row[columns.get_indexer(list(given))] = list(given.values())
        return pd.DataFrame(shares, features, columns)


def is_collapsed(result: ImportanceTables) -> pd.Series:
    return result.diagnostics["status"] == "collapsed"


def inference_of(result: ImportanceTables, alpha: float = 0.05) -> pd.DataFrame:
    """Return the table of `Importance.inference`, without its warnings."""
    if result._row_error is None:
        raise CPIError("Inference needs each row's contribution. Compute the importance with per_row=True.")
    errors, n_rows = result._row_error
    table = inference_table(result.values, (errors.mask(is_collapsed(result)), n_rows), alpha)
    if result._p_needed is not None:  # cells leave some dependence, which a rise alone cannot tell from need
        table["p_value"] = np.maximum(table["p_value"], result._p_needed)
        table["p_adjusted"] = holm(table["p_value"].to_numpy())
    return table.assign(importance=result.values.mask(is_collapsed(result)))
