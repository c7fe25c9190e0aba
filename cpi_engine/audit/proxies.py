"""Does a model treat the levels of a protected column differently, and through which features?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats
from cpi_engine.audit.accuracy import row_exposure
from cpi_engine.data import (
    Levels,
    RowLabels,
    RowStructure,
    Sample,
    Unit,
    decisions,
    described_sample,
    is_plain_number,
    levels_of,
    row_labels,
    row_structure,
    values_by_row,
    with_dates_read,
    without_far_values,
)
from cpi_engine.engine import ScoredRows, effect_outputs, predictions_under_free_exchange, versions
from cpi_engine.errors import CPIError
from cpi_engine.inference import Means, auc_interval, gaps_of, outcomes_by_level, r_squared_interval
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.curves import output_names
from cpi_engine.measures.predictors import on_new_rows, prediction_without_y, stand_in_y
from cpi_engine.models import Model, open_model, resolve
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import MIN_ROWS, Proxies
from cpi_engine.score_models import Design, OtherFeatures, ScoreModels
from cpi_engine.text import listing
from cpi_engine.verify import duplicate_sets

# A number with more values than the first is cut into bands.
MAX_NUMBERS, MAX_LABELS = 10, 20
MIN_PREDICTED_ROWS = 10


@takes(keywords_of("proxies"))
def proxies(
    model: Any,
    X: Any,
    protected: Any,
    **keywords: Any,
) -> Proxies:
    """Do a model's inputs give away a protected column, and do its predictions differ by that column?

    It needs no y, and the model need not read the column. It describes a model on some rows, and is no legal finding.

    Parameters
    ----------
    model
        A fitted model of any kind that `explain` takes. Rows that it was fitted on may get more extreme predictions
        than new ones would.
    protected
        The name of one of X's columns, or several. A named Series with a value for each row will do too.
    **keywords
        Those of `explain` that need no y, such as `cutoff`, `clusters` and `alpha`. For a model of rates, pass the
        exposure as `sample_weight`.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = linear_model.LinearRegression().fit(X.drop(columns="sex"), y)
    >>> cpi.proxies(model, X, "sex").predictability["ci_low"].round(1).tolist()
    [0.7]
    """
    options = replace(Options.of(proxies, keywords), rows="held_out")
    columns, labels = protected_columns(X, protected, row_labels(X, None, **options.labels))
    if not columns:
        raise CPIError("Name at least one protected column.")
    resolved = resolve(open_model(model), X, None, "held_out", labels.columns)
    prediction = prediction_without_y(resolved, options.cutoff)
    y = stand_in_y(prediction.targets, resolved.table.shape[0])
    sample = described_sample(
        resolved.table, resolved.names, prediction.targets, y, options.sample_weight, True, resolved.inputs
    )
    fold = on_new_rows(prediction, y, np.flatnonzero(sample.weight), check=False)
    structure = row_structure(sample, options.seed, labels.clusters, labels.order)
    units = [Unit(name, (index,)) for index, name in enumerate(resolved.names_in_x)]
    result = proxies_of(Predicted(resolved, sample, structure, [fold.scored], units, options), columns, fold.notes)
    raise_warnings(warning("of_proxies", text) for text in result.info["warnings"])
    return result


def protected_columns(X: Any, protected: Any, labels: RowLabels) -> tuple[dict[str, pd.Series], RowLabels]:
    """Look up the protected columns. Those of X become labels, which are features only if the model reads them."""
    is_one = isinstance(protected, str | pd.Series)
    columns, named = {}, dict(labels.columns)
    for given in [] if protected is None else [protected] if is_one else protected:
        if not isinstance(given, str) and not isinstance(getattr(given, "name", None), str):
            raise CPIError("protected takes the names of columns of X, or named Series. Add the column to X.")
        column = values_by_row(given, X, None, "protected")
        columns[column.name] = column
        if isinstance(given, str):
            named[f"protected {column.name}"] = column.name
    return columns, labels._replace(columns=named)


@dataclass(frozen=True)
class Predicted:
    """Holds a model's rows, what predicts them, and the `units` that may carry a gap."""

    model: Model
    sample: Sample
    structure: RowStructure
    folds: Sequence[ScoredRows]
    units: Sequence[Unit]
    options: Options


def proxies_of(scored: Predicted, columns: Mapping[str, pd.Series], notes: Sequence[Note] = ()) -> Proxies:
    sample, structure, options = scored.sample, scored.structure, scored.options
    workers = Workers(options.n_jobs, options.progress, in_caller=True)
    alpha, own_names = float(options.alpha), scored.model.names_in_x
    targets = sample.targets
    has_two_classes = len(targets) == 1 and len(targets[0].classes or ()) == 2
    is_one_mean = len(targets) == 1 and is_plain_number(targets[0])
    outputs = effect_outputs(targets)[has_two_classes:]
    predicted, decided, is_scored = _by_row(scored, outputs)
    weight = sample.weight * row_exposure(sample)
    means = Means(weight * is_scored, structure.groupings, alpha)
    rows, own, exchanged = predictions_under_free_exchange(
        scored.folds, sample, structure, scored.units, outputs, workers
    )

    predictability, outcomes, carriers, followed = {}, {}, {}, {}
    notes = [*notes, *_on_rows(scored)]
    for name, column in columns.items():
        levels = levels_of(column, sample.n_rows, name, max_numbers=MAX_NUMBERS, max_labels=MAX_LABELS)
        if len(levels.labels) < 2:
            raise CPIError(f"The protected column {name!r} is the same in every row, so nothing can be compared.")
        others = [feature for feature, own_name in enumerate(own_names) if own_name != name]
        predictability[name] = predictability_of(sample, structure, others, column, levels, alpha)
        gaps, gaps_left = (gaps_of(levels.codes[rows], weight[rows], each) for each in (own, exchanged))
        output = int((gaps**2).sum(axis=0).argmax())  # of several, the one that differs most
        table = outcomes_by_level(
            means, levels.codes, predicted[:, output], None if decided is None else decided[:, output]
        )
        outcomes[name] = table.set_axis(pd.Index([levels.labels[code] for code in table.index], object))
        shares = _shares_gone(gaps[:, output], gaps_left[..., output])
        carriers[name] = pd.Series(shares, [unit.name for unit in scored.units], name="share").sort_values(
            ascending=False, kind="stable"
        )
        followed[name] = None if is_one_mean else output_names(targets)[has_two_classes:][output]
        notes += _on_small_levels(name, levels)
    return Proxies(
        predictability=pd.DataFrame(predictability.values(), pd.Index(predictability, name="column")),
        outcomes=pd.concat(outcomes, names=["column", "level"]),
        carriers=pd.concat(carriers, names=["column", "feature"]).to_frame(),
        info={
            "model": scored.model.name,
            "task": targets[0].task,
            "outputs": followed,
            "read": [name for name in columns if name in own_names],
            "n_rows": int(np.count_nonzero(means.weight)),
            "cutoff": options.cutoff and float(options.cutoff),
            "alpha": alpha,
            "random_state": options.seed,
            "notes": texts(notes, "note"),
            "warnings": texts(notes, "warning"),
            "versions": dict(versions()),
        },
    )


def _by_row(scored: Predicted, outputs: Sequence[int]) -> tuple[Floats, Floats | None, Bools]:
    """Return each row's predictions of these outputs, its decisions for them, and whether it is predicted at all."""
    sample = scored.sample
    rows = np.concatenate([fold.rows for fold in scored.folds])
    counts = np.bincount(rows, minlength=sample.n_rows)

    def averaged(by_prediction: Floats) -> Floats:
        sums = np.zeros((sample.n_rows, len(outputs)))
        np.add.at(sums, rows, by_prediction[:, outputs])
        return sums / counts.clip(min=1)[:, None]

    by_fold = [fold.predictor.predict(fold.rows) for fold in scored.folds]
    target, *others = sample.targets
    if others or not target.classes:
        return averaged(np.concatenate(by_fold)), None, counts > 0
    certain = np.eye(target.n_outputs)
    by_fold = [sample.with_offset(fold.rows, shares) for fold, shares in zip(scored.folds, by_fold, strict=True)]
    decided = [
        certain[decisions(target, shares)] if fold.decider is None else fold.decider.predict(fold.rows)
        for fold, shares in zip(scored.folds, by_fold, strict=True)
    ]
    return averaged(np.concatenate(by_fold)), averaged(np.concatenate(decided)), counts > 0


def _shares_gone(gaps: Floats, gaps_left: Floats) -> Floats:
    """Return, by unit, the share of the levels' gaps that is no longer there. It is NaN if there were none."""
    return (1 - gaps_left @ gaps / (gaps @ gaps or np.nan)).round(9) + 0.0


def _on_rows(scored: Predicted) -> list[Note]:
    if scored.structure.groupings or len(scored.units) < 3 or duplicate_sets(scored.sample) is None:
        return []
    text = (
        "Many rows are copies of others in the model's inputs. If they are of the same people, pass their labels as "
        "clusters= (--clusters), or the inputs seem to give away more than they do."
    )
    return [Note("duplicate_rows", text)]


def _on_small_levels(name: str, levels: Levels) -> list[Note]:
    small = [label for label, count in zip(levels.labels, np.bincount(levels.codes), strict=True) if count < MIN_ROWS]
    text = f"These levels of {name!r} have under {MIN_ROWS} rows, so little can be said of them: {listing(small)}."
    return [Note("small_levels", text)] if small else []


def predictability_of(
    sample: Sample, structure: RowStructure, features: Sequence[int], column: pd.Series, levels: Levels, alpha: float
) -> dict[str, Any]:
    """Predict the column from these features out of fold, with the score models.

    Of several levels, the one that is told best from the rest counts, so that a small one cannot hide among the others.
    """
    design = Design(sample, structure, np.array(features or [0]))
    others = OtherFeatures(ScoreModels(design), [-1] if features else [0])

    def predicted(target: Floats) -> Floats:
        by_row = np.empty(sample.n_rows)
        by_row[design.rows] = others.predict((target - target.mean())[design.rows]).values + target.mean()
        return by_row

    if levels.are_bands:
        numbers = _numbers(with_dates_read(column.infer_objects()))
        is_known = ~np.isnan(numbers)
        values = np.where(is_known, numbers, numbers[is_known].mean())
        values = (values - values.mean()) / values.std()
        means = Means(sample.weight * is_known, structure.groupings, alpha)
        return _line("R²", r_squared_interval(means, values, predicted(values)), None)
    counts = np.bincount(levels.codes, sample.weight > 0)
    codes = np.flatnonzero((counts >= MIN_PREDICTED_ROWS) & (counts <= counts.sum() - MIN_PREDICTED_ROWS))
    codes = codes[[counts[codes].argmin()]] if len(counts) == len(codes) == 2 else codes
    if not len(codes):
        return _line("AUC", (np.nan,) * 3, None)
    means = Means(sample.weight, structure.groupings, alpha / len(codes))
    aucs = np.array(
        [auc_interval(means, is_level, predicted(is_level)) for is_level in 1.0 * (levels.codes == codes[:, None])]
    )
    return _line("AUC", aucs.max(axis=0), levels.labels[codes[aucs[:, 0].argmax()]])


def _numbers(column: pd.Series) -> Floats:
    """Return the values without far ones, and NaN for missing. Dates count by their ranks."""
    numbers = (column.rank() if column.dtype.kind in "mM" else column).to_numpy(float, na_value=np.nan, copy=True)
    is_known = np.isfinite(numbers)
    numbers[is_known], numbers[~is_known] = without_far_values(numbers[is_known]), np.nan
    return numbers


def _line(measure: str, interval: Sequence[float], level: Any) -> dict[str, Any]:
    return {"measure": measure, **dict(zip(("value", "ci_low", "ci_high"), interval, strict=True)), "level": level}
