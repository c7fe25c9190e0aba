"""A scikit-learn estimator's own prediction."""

from typing import Any

import numpy as np


def own_prediction(model: Any, X: Any) -> np.ndarray:
    """Rows by outputs: numbers, a column for each class of each target, or a survival curve."""
    if hasattr(model, "unique_times_") and hasattr(model, "predict_survival_function"):
        return model.predict_survival_function(X, return_array=True)
    predicted = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
    return np.hstack(predicted) if isinstance(predicted, list) else np.reshape(predicted, (len(predicted), -1))
