"""Results in the types of other tools."""

from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import as_table, columns_of, default_names, is_sparse
from cpi_engine.errors import DataMismatchError, import_extra


def as_shap(values: pd.Series | pd.DataFrame, X: Any = None) -> Any:
    """`values` are by feature, or rows by features. Rows that were not scored are left out."""
    shap = import_extra("shap", "shap", "to_shap")
    features = values.index if values.ndim == 1 else values.columns
    # shap hands the names to matplotlib, which reads text between dollar signs as mathematics.
    names = [name.replace("$", r"\$") if name.count("$") > 1 else name for name in features]
    if values.ndim == 1:
        return shap.Explanation(values.to_numpy(copy=True), feature_names=names)
    scored, colours = values.notna().all(axis=1).to_numpy(), None
    if X is not None:
        table = pd.DataFrame(X.toarray() if is_sparse(X) else as_table(X))
        if len(table) != len(values):
            raise DataMismatchError(f"X has {len(table)} rows, but {len(values)} were explained. Pass the same X.")
        table.columns = default_names(columns_of(table))
        colours = (
            table.select_dtypes(["number", "bool"]).reindex(columns=features).to_numpy(float, na_value=np.nan)[scored]
        )
    return shap.Explanation(values.to_numpy()[scored], np.zeros(scored.sum()), colours, feature_names=names)
