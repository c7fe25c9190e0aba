"""What a statsmodels fit predicts, and from which columns."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

LINKS = {"log": "exp", "identity": "identity", "logit": "logistic"}
# A quoted name, as in Q("floor area"), or a word that is no attribute, function or keyword.
NAME_IN_FORMULA = re.compile(r"""(["'`])(.*?)\1|(?<![\w.])([^\W\d]\w*)(?![\w(]|\s*=[^=])""")


def objective_of(fit: Any, is_original: bool = True) -> cpi.Objective:
    """Describe the fit, or else the copies that are fitted in its place."""
    model = fit.model
    if descends_from(model, "statsmodels", "QuantReg"):
        return cpi.Objective(targets=(cpi.Target(quantile=fit.q),), link="identity")
    if descends_from(model, "statsmodels", "PHReg"):
        predict = partial(_log_hazard_ratios, fit) if is_original else None
        return cpi.Objective(targets=(cpi.Target(score="risk"),), predict=predict)
    link = _link_of(model)
    if link is None:
        return cpi.Objective()
    labels = labels_of(model)
    family = getattr(model, "family", None)
    recorded = [np.any(getattr(model, name, None)) for name in ("offset", "exposure")]
    return cpi.Objective(
        predict=partial(_shares, fit, labels) if labels and is_original else None,
        link=partial(_shift_of_first_class, family.link) if labels and family else link,
        has_offset=any(recorded),
        has_exposure_and_offset=all(recorded),
        offset_keyword=None if descends_from(model, "statsmodels", "RegressionModel") else "offset",
        tweedie_power=getattr(family, "var_power", None),
    )


def labels_of(model: Any) -> list[str] | None:
    """Return the two labels of a y that a formula has coded. The fit then predicts the share of the first."""
    names = model.endog_names
    found = [re.fullmatch(r".*\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    labels = [match[1] for match in found if match]
    return labels if len(labels) == len(found) == 2 and hasattr(model, "family") else None


def _link_of(model: Any) -> Any:
    if descends_from(model, "statsmodels", "CountModel"):
        return "exp"
    if descends_from(model, "statsmodels", "RegressionModel"):
        return "identity"
    link = getattr(getattr(model, "family", model), "link", None)
    return link and LINKS.get(type(link).__name__.lower(), partial(_shift, link))


def _shift(link: Any, predicted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return link.inverse(link(predicted) + offsets)


def _shift_of_first_class(link: Any, second: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return 1 - _shift(link, 1 - second, offsets)


def _shares(fit: Any, labels: list[str], X: Any) -> pd.DataFrame:
    first = np.asarray(fit.predict(X))
    return pd.DataFrame(dict(zip(labels, (first, 1 - first), strict=True)))


def _log_hazard_ratios(fit: Any, X: Any) -> np.ndarray:
    return design_matrix(fit, X) @ np.asarray(fit.params)


def design_matrix(fit: Any, X: Any) -> np.ndarray:
    """Return the columns that the fit's formula makes of X, with the levels and knots of the fit."""
    data = fit.model.data
    terms = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if terms is None:
        return np.asarray(X, np.float64).reshape(len(X), -1)
    if hasattr(terms, "get_model_matrix"):
        matrix = pd.DataFrame(terms.get_model_matrix(X))
    else:
        import patsy

        matrix = patsy.dmatrix(terms, X, NA_action="raise", return_type="dataframe")
    return matrix[fit.model.exog_names[: fit.model.exog.shape[1]]].to_numpy(np.float64)


def columns_of(model: Any) -> list[cpi.Feature] | None:
    data = model.model.data
    formula = getattr(model.model, "formula", None)
    if formula is not None:
        return _columns_of_formula(formula, getattr(data, "frame", None))
    # Its predict reads by position, whatever the columns are called.
    exog = getattr(data, "orig_exog", None)
    if isinstance(exog, pd.DataFrame) and exog.columns.is_unique and exog.columns.inferred_type == "string":
        return [cpi.Feature(name=name) for name in exog.columns]
    return None


def _columns_of_formula(formula: Any, frame: Any) -> list[cpi.Feature] | None:
    if not isinstance(formula, str) or frame is None:
        return None
    terms = formula.partition("~")[2]
    if re.search(r"(?<![\w)\]])\.(?!\w)", terms):  # a lone dot stands for all columns
        return None
    used = {quoted or word for _, quoted, word in NAME_IN_FORMULA.findall(terms)}
    return [cpi.Feature(name=name) for name in getattr(frame, "columns", frame) if name in used]
