"""Results in the types of other tools."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import as_table, columns_of, default_names, is_sparse
from cpi_engine.errors import DataMismatchError, import_extra


def shap_explanation(values: pd.Series | pd.DataFrame, **parts: Any) -> Any:
    """`values` are by feature, or rows by features. Without `base_values`, shap draws none of them as a prediction."""
    shap = import_extra("shap", "shap", "to_shap")
    # shap hands the names to matplotlib, which reads text between dollar signs as mathematics.
    names = [name.replace("$", r"\$") if name.count("$") > 1 else name for name in values.axes[-1]]
    return shap.Explanation(values.to_numpy(copy=True), feature_names=names, **parts)


def rises_as_shap(per_row: pd.DataFrame, X: Any) -> Any:
    """Colour each row's rises by X. Rows that were not scored are left out."""
    table = pd.DataFrame(X.toarray() if is_sparse(X) else as_table(X))
    if len(table) != len(per_row):
        raise DataMismatchError(f"X has {len(table)} rows, but {len(per_row)} were explained. Pass the same X.")
    table.columns = default_names(columns_of(table))
    colours = table.select_dtypes(["number", "bool"]).reindex(columns=per_row.columns).to_numpy(float, na_value=np.nan)
    scored = per_row.notna().all(axis=1).to_numpy()
    return shap_explanation(per_row[scored], data=colours[scored])
