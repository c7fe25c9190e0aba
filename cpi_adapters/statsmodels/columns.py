"""The columns that a fit reads."""

import re
from typing import Any

import pandas as pd

import cpi_engine as cpi

# A quoted name, as in Q("floor area"), or a word that is no attribute, function or keyword.
NAME_IN_FORMULA = re.compile(r"""(["'`])(.*?)\1|(?<![\w.])([^\W\d]\w*)(?![\w(]|\s*=[^=])""")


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
