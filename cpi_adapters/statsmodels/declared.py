"""What a statsmodels fit predicts, and from which columns."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cpi_engine as cpi
from cpi_adapters.lineage import descends_from

# The counts whose mean is proportional to the exposure. That of a truncated one is not.
PROPORTIONAL = ("Poisson", "NegativeBinomial", "GeneralizedPoisson", "ZeroInflated")
LINKS = {"log": "exp", "identity": "identity", "logit": "logistic"}
# A quoted name, as in Q("floor area"), or a word that is no attribute, function or keyword.
NAME_IN_FORMULA = re.compile(r"""(["'`])(.*?)\1|(?<![\w.])([^\W\d]\w*)(?![\w(]|\s*=[^=])""")


def objective_of(fit: Any, is_original: bool = True) -> cpi.Objective:
    """Describe the fit, or else the copies that are fitted in its place."""
    model = fit.model
    if descends_from(model, "statsmodels", "PHReg"):
        predict = partial(_log_hazard_ratios, fit) if is_original else None
        return cpi.Objective(targets=(cpi.Target(score="risk"),), predict=predict)
    predict = partial(_own_prediction, fit) if is_original and _needs_help(fit) else None
    if descends_from(model, "statsmodels", "QuantReg"):
        return cpi.Objective(targets=(cpi.Target(quantile=fit.q),), predict=predict, link="identity")
    link, offsets = _link_of(model), offsets_of(model)
    if link is None:
        if offsets:
            raise cpi.UnsupportedModelError(
                f"This {type(model).__name__} was fitted with an offset or exposure, which does not simply shift its "
                "prediction. Keep that column in X, and pass a function that gives it to the fit, as in "
                f"lambda rows: fit.predict(rows[columns], {next(iter(offsets))}=rows[column])."
            )
        return cpi.Objective(predict=predict)
    family = getattr(model, "family", None)
    return cpi.Objective(
        predict=predict,
        link=partial(_shift_of_first_class, model.family.link) if labels_of(model) else link,
        has_offset=bool(offsets),
        has_exposure_and_offset=len(offsets) == 2,
        offset_keyword=None if descends_from(model, "statsmodels", "RegressionModel") else "offset",
        tweedie_power=getattr(family, "var_power", None),
    )


def offsets_of(model: Any) -> dict[str, np.ndarray]:
    """Return the offset and the logarithm of the exposure, as far as the fit was given them."""
    return {name: getattr(model, name) for name in ("offset", "exposure") if np.any(getattr(model, name, 0))}


def _needs_help(fit: Any) -> bool:
    return bool(getattr(fit.model, "formula", None) or offsets_of(fit.model) or _ordered_classes(fit.model))


def _own_prediction(fit: Any, X: Any) -> Any:
    """Ask the fit without an offset, and name the classes of its answer."""
    # Some kinds of model would fall back on the offsets of their training rows.
    neutral = {name: float(name == "exposure") for name in offsets_of(fit.model)}
    answer = np.asarray(fit.predict(_without_categories(X), **neutral))
    if labels := labels_of(fit.model):
        return pd.DataFrame(dict(zip(labels, (answer, 1 - answer), strict=True)))
    classes = _ordered_classes(fit.model)
    return pd.DataFrame(answer, columns=classes) if classes else answer


def _ordered_classes(model: Any) -> list[Any]:
    """Return the classes of a model that has a column of probabilities for each, in the order of these."""
    if descends_from(model, "statsmodels", "OrderedModel"):
        return [] if model.labels is None else list(model.labels)
    y = model.data.orig_endog
    if not descends_from(model, "statsmodels", "MultinomialModel") or np.shape(y)[1:] not in ((), (1,)):
        return []
    return pd.Categorical(pd.DataFrame(y).iloc[:, 0]).categories.tolist()


def _without_categories(X: Any) -> Any:
    """A formula matches plain values by label, but insists that a category has the levels of the fit in their order."""
    if not isinstance(X, pd.DataFrame):
        return X
    return X.assign(**{name: np.asarray(X[name]) for name in X.select_dtypes("category")})


def labels_of(model: Any) -> list[str] | None:
    """Return the two labels of a y that a formula has coded. The fit then predicts the share of the first."""
    names = model.endog_names
    found = [re.fullmatch(r".*\[(.*)\]", name) for name in names] if isinstance(names, list) else []
    labels = [match[1] for match in found if match]
    return labels if len(labels) == len(found) == 2 and hasattr(model, "family") else None


def _link_of(model: Any) -> Any:
    if descends_from(model, "statsmodels", "CountModel"):
        return "exp" if type(model).__name__.startswith(PROPORTIONAL) else None
    if descends_from(model, "statsmodels", "RegressionModel"):
        return "identity"
    link = getattr(getattr(model, "family", model), "link", None)
    return link and LINKS.get(type(link).__name__.lower(), partial(_shift, link))


def _shift(link: Any, predicted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return link.inverse(link(predicted) + offsets)


def _shift_of_first_class(link: Any, second: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return 1 - _shift(link, 1 - second, offsets)


def _log_hazard_ratios(fit: Any, X: Any) -> np.ndarray:
    return design_matrix(fit, X) @ np.asarray(fit.params)


def design_matrix(fit: Any, X: Any) -> np.ndarray:
    """Return the columns that the fit's formula makes of X, with the levels and knots of the fit."""
    data = fit.model.data
    terms = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if terms is None:
        return np.asarray(X, np.float64).reshape(len(X), -1)
    X = _without_categories(X)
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
