"""What a report says of protected columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.audit.findings import Statement
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.audit.proxies import Predicted, proxies_of
from cpi_engine.audit.review import Review, protected_levels
from cpi_engine.data import as_table
from cpi_engine.measures.problem import Prepared
from cpi_engine.results import Proxies, columns_and_crossings, is_predicted, sentences_on, tables_on

# If no protected column is named, the report searches the first columns of X that no model was given.
MAX_ABSENT = 30
# It mentions one if the lower bound of its AUC or R² exceeds chance by this much.
MIN_PREDICTED = 0.1
NOT_ASSESSED = "No protected column was named, so this report does not say whether the model uses a proxy for one."
ONLY_SEARCHED = (
    "No protected column was named. Only columns of X that no model was given were searched, so there may be more."
)


def report_proxies(model_set: ModelSet, prepared: Prepared, X: Any, review: Review) -> Proxies | None:
    """Look at the protected columns, or else at those of X that no model was given."""
    columns = review.columns or _absent_columns(model_set, X)
    if prepared.counted is not None:
        columns = {name: column.iloc[prepared.counted] for name, column in columns.items()}
    if not review.is_named:
        columns = {name: column for name, column in columns.items() if len(protected_levels(column).labels) > 1}
    if not columns:
        return None
    problem, study = prepared.problem, prepared.problem.study
    scored = Predicted(
        prepared.model, study.sample, problem.structure, problem.folds, study.all_units, prepared.options
    )
    return proxies_of(scored, review._replace(columns=columns))


def _absent_columns(model_set: ModelSet, X: Any) -> dict[str, pd.Series]:
    table = as_table(X)
    given = {*model_set.labels.columns.values(), *(name for each in model_set.models.values() for name in each.columns)}
    if not isinstance(table, pd.DataFrame) or not table.columns.is_unique:
        return {}
    absent = [name for name in table.columns if isinstance(name, str) and name not in given]
    # y itself, which X may hold too, is no proxy.
    outcomes = [_pattern(column) for _, column in pd.DataFrame(as_table(model_set.y)).items()]
    patterns = {name: _pattern(table[name]) for name in absent[:MAX_ABSENT]}
    return {name: table[name] for name, own in patterns.items() if not any(np.array_equal(own, y) for y in outcomes)}


def _pattern(column: pd.Series) -> np.ndarray:
    """Number a column's values so that a change of type or of labels does not show. Many numbers go by their order."""
    if column.dtype.kind in "iuf" and column.nunique() > len(column) / 2:
        return pd.factorize(column, sort=True)[0]
    return pd.factorize(column.astype(object).map(str))[0]


def about_proxies(found: Proxies | None, is_named: bool) -> Iterator[Statement]:
    """Report on each column that was named. Of others, report only what was found, and never an absence."""
    names = []
    if found is not None:
        names = [
            name
            for name in columns_and_crossings(found)
            if is_named or is_predicted(found.predictability.loc[name], MIN_PREDICTED)
        ]
        for name in names:
            topic = f"{'Protected' if is_named else 'Proxy for'} “{name}”"
            yield Statement(
                topic, "\n".join(sentences_on(found, name)), tables_on(found, name)[0] if is_named else None
            )
    if not is_named:
        yield Statement("Other proxies", ONLY_SEARCHED) if names else Statement("Proxies not assessed", NOT_ASSESSED)
