"""What a report says of protected columns."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cpi_engine.audit.findings import Statement
from cpi_engine.audit.model_set import ModelSet
from cpi_engine.audit.proxies import Predicted, proxies_of
from cpi_engine.data import as_table
from cpi_engine.measures.problem import Prepared
from cpi_engine.results import Proxies, is_predicted, sentences_on

# If no protected column is named, the report searches the first columns of X that no model was given.
MAX_ABSENT = 30
# It mentions one if the lower bound of its AUC or R² exceeds chance by this much.
MIN_PREDICTED = 0.1
NOT_ASSESSED = "No protected column was named, so this report does not say whether the model uses a proxy for one."


def report_proxies(model_set: ModelSet, prepared: Prepared, X: Any) -> Proxies | None:
    """Look at the protected columns, or else at those of X that no model was given."""
    columns = model_set.protected or _absent_columns(model_set, X)
    if prepared.counted is not None:
        columns = {name: column.iloc[prepared.counted] for name, column in columns.items()}
    if not model_set.protected:
        columns = {name: column for name, column in columns.items() if column.astype(str).nunique() > 1}
    if not columns:
        return None
    problem = prepared.problem
    scored = Predicted(
        prepared.model,
        problem.study.sample,
        problem.structure,
        problem.folds,
        problem.study.all_units,
        prepared.options,
    )
    return proxies_of(scored, columns)


def _absent_columns(model_set: ModelSet, X: Any) -> dict[str, pd.Series]:
    table = as_table(X)
    given = {*model_set.labels.columns.values(), *(name for each in model_set.models.values() for name in each.columns)}
    if not isinstance(table, pd.DataFrame) or not table.columns.is_unique:
        return {}
    absent = [name for name in table.columns if isinstance(name, str) and name not in given]
    # y itself, which X may hold too, is no proxy.
    outcomes = [column.to_numpy() for _, column in pd.DataFrame(as_table(model_set.y)).items()]
    return {
        name: table[name]
        for name in absent[:MAX_ABSENT]
        if not any(table[name].equals(pd.Series(y, table.index)) for y in outcomes)
    }


def about_proxies(found: Proxies | None, is_named: bool) -> Iterator[Statement]:
    """Report on each column that was named. Of others, report only what was found, and never an absence."""
    if found is not None:
        for name, predictability in found.predictability.iterrows():
            if is_named or is_predicted(predictability, MIN_PREDICTED):
                yield Statement(
                    f"{'Protected' if is_named else 'Proxy for'} “{name}”", " ".join(sentences_on(found, name))
                )
    if not is_named:
        yield Statement("Proxies not assessed", NOT_ASSESSED)
