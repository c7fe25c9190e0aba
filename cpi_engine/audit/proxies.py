"""Does a model treat the levels of a protected column differently, and through which features?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Bools, Floats
from cpi_engine.audit.accuracy import row_exposure
from cpi_engine.audit.giveaways import given_away
from cpi_engine.audit.review import Review, position_among, protected_columns, protected_levels, references_of
from cpi_engine.data import (
    Levels,
    RowStructure,
    Sample,
    Unit,
    crossed,
    decisions,
    described_sample,
    is_plain_number,
    row_labels,
    row_structure,
)
from cpi_engine.engine import ScoredRows, effect_outputs, predictions_under_free_exchange, versions
from cpi_engine.errors import CPIError
from cpi_engine.inference import Means, gaps_of, outcomes_by_level, with_ratios
from cpi_engine.keywords import Options, keywords_of, takes
from cpi_engine.measures.counted_rows import counted_rows, on_rows
from cpi_engine.measures.curves import output_names
from cpi_engine.measures.predictors import on_new_rows, plain_prediction, stand_in_y
from cpi_engine.models import Model, open_model, resolve
from cpi_engine.notes import Note, raise_warnings, texts, warning
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import MIN_ROWS, Proxies, giveaways_frame
from cpi_engine.text import listing
from cpi_engine.verify import duplicate_sets

COPIES = Note("duplicate_rows", "Many rows are copies of others in the model's inputs. Copies count as one row here.")


@takes(keywords_of("proxies"))
def proxies(
    model: Any,
    X: Any,
    protected: Any,
    *,
    y: Any = None,
    favourable: Any = None,
    reference: Mapping[str, Any] | None = None,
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
        The name of one of X's columns, or several. Or the values for each row, as a Series, an array or a frame.
    y
        The outcomes. Each level then also gets what was observed, and the model's error rates.
    favourable
        The class that people want, such as ``"granted"``. Rates are then of that class, and ratios are to the level
        with the highest rate, as in the four-fifths rule.
    reference
        ``{column: level}``: the level that ratios are to.
    **keywords
        As for `explain`, such as `cutoff`, `clusters` and `alpha`. For a model of rates, pass the exposure as
        `sample_weight`, and y as a rate.

    Notes
    -----
    A number with over ten values is cut into five bands, also if it is written as text. Texts that differ only in
    letter case, spaces or Unicode form are one level, and rows without a value are the level ``missing``. Of over 20
    levels, the rarest are pooled. Rows of weight 0 are left out, and copies of a row count once. Other rows of one
    person need `clusters`. Without `favourable`, the reference is the level with the most rows.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    >>> model = linear_model.LinearRegression().fit(X.drop(columns="sex"), y)
    >>> cpi.proxies(model, X, "sex").predictability["ci_low"].round(1).tolist()
    [0.7]
    """
    options, has_y = replace(Options.of(proxies, keywords), rows="held_out"), y is not None
    columns, labels = protected_columns(X, protected, row_labels(X, y, **options.labels))
    if not columns:
        raise CPIError("Name at least one protected column.")
    resolved = resolve(open_model(model), X, y, "held_out", labels.columns)
    if (counted := counted_rows(resolved, y, options)) is not None:
        resolved, y, labels, options = on_rows(counted, resolved, y, labels, options)
        columns = {name: column.iloc[counted] for name, column in columns.items()}
    prediction = plain_prediction(resolved, y, options.cutoff)
    if y is None:
        y = stand_in_y(prediction.targets, resolved.table.shape[0])
    sample = described_sample(
        resolved.table, resolved.names, prediction.targets, y, options.sample_weight, True, resolved.inputs
    )
    fold = on_new_rows(prediction, y, np.arange(sample.n_rows), check=False)
    structure = row_structure(sample, options.seed, labels.clusters, labels.order)
    units = [Unit(name, (index,)) for index, name in enumerate(resolved.names_in_x)]
    scored = Predicted(resolved, sample, structure, [fold.scored], units, options)
    result = proxies_of(scored, Review(columns, favourable, reference, has_y), fold.notes)
    raise_warnings(warning("of_proxies", text) for text in result.info["warnings"])
    return result


@dataclass(frozen=True)
class Predicted:
    """Holds a model's rows, what predicts them, and the `units` that may carry a gap."""

    model: Model
    sample: Sample
    structure: RowStructure
    folds: Sequence[ScoredRows]
    units: Sequence[Unit]
    options: Options


def proxies_of(scored: Predicted, review: Review, notes: Sequence[Note] = ()) -> Proxies:
    sample, structure, options = scored.sample, scored.structure, scored.options
    if not structure.groupings and (copies := duplicate_sets(sample)) is not None:
        structure, notes = row_structure(sample, options.seed, copies), [*notes, COPIES]
    levels = {name: protected_levels(column) for name, column in review.columns.items()}
    for name, of_column in levels.items():
        if len(of_column.labels) < 2:
            raise CPIError(f"The protected column {name!r} is the same in every row, so nothing can be compared.")
    references = references_of(levels, review.reference)
    crossings = {f"{one} × {other}": (one, other) for one, other in combinations(levels, 2) if review.is_named}
    for name, (one, other) in crossings.items():
        if one in references and other in references:
            references[name] = f"{references[one]} × {references[other]}"
    answers = _Answers(replace(scored, structure=structure), review)

    alpha, own_names = float(options.alpha), scored.model.names_in_x
    away, carriers, outcomes, followed = {}, {}, {}, {}
    for name, of_column in levels.items():
        others = [feature for feature, own_name in enumerate(own_names) if own_name != name]
        away[name] = given_away(scored.model, sample, structure, others, of_column, options)
        carriers[name] = answers.carriers(of_column)
    crossed_levels = {name: crossed(levels[one], levels[other]) for name, (one, other) in crossings.items()}
    for name, of_column in (levels | crossed_levels).items():
        followed[name] = answers.name_of(answers.followed(of_column))
        outcomes[name], references[name] = answers.outcomes(name, of_column, references.get(name))
        notes = [*notes, *_on_small_levels(name, outcomes[name])]
    return Proxies(
        predictability=pd.DataFrame([each.line for each in away.values()], pd.Index(away, name="column")),
        giveaways=giveaways_frame(
            [
                (name, own_names[feature], value)
                for name, each in away.items()
                for feature, value in each.features.items()
            ]
        ),
        outcomes=pd.concat(outcomes, names=["column", "level"]),
        carriers=pd.concat(carriers, names=["column", "feature"]).to_frame(),
        info={
            "model": scored.model.name,
            "task": sample.targets[0].task,
            "target": sample.targets[0].name,
            "classes": list(answers.classes or ()),
            "outputs": followed,
            "is_favourable": review.favourable is not None,
            "reference": references,
            "read": answers.read,
            "n_rows": int(np.count_nonzero(answers.means.weight)),
            "cutoff": options.cutoff and float(options.cutoff),
            "alpha": alpha,
            "random_state": options.seed,
            "notes": texts(notes, "note"),
            "warnings": texts(notes, "warning"),
            "versions": dict(versions()),
        },
    )


class _Answers:
    """Holds the model's predictions and decisions for each row, and for some rows those under free exchange."""

    def __init__(self, scored: Predicted, review: Review) -> None:
        sample, targets, options = scored.sample, scored.sample.targets, scored.options
        self.sample, self.review, self.units = sample, review, scored.units
        self.classes = targets[0].classes if len(targets) == 1 else None
        self.outputs = effect_outputs(targets)[len(self.classes or ()) == 2 :]
        if review.favourable is not None:
            if self.classes is None:
                raise CPIError(
                    "favourable is for a model of classes. A function of one probability also needs cutoff or y."
                )
            self.outputs = [position_among(review.favourable, self.classes, "favourable class")]
        self.predicted, self.decided, is_scored = _by_row(scored, self.outputs)
        self.weight = sample.weight * row_exposure(sample)
        self.means = Means(self.weight * is_scored, scored.structure.groupings, float(options.alpha))

        # A pipeline may be given a column and drop it, so only a change in the predictions shows that it is read.
        own = [Unit(name, (at,)) for at, name in enumerate(scored.model.names_in_x) if name in review.columns]
        workers = Workers(options.n_jobs, options.progress, in_caller=True)
        self.rows, self.own, exchanged = predictions_under_free_exchange(
            scored.folds, sample, scored.structure, [*self.units, *own], self.outputs, workers
        )
        self.exchanged, of_own = np.split(exchanged, [len(self.units)])
        rounding = 1e-6 * self.own.std(axis=0) + 1e-12 * np.abs(self.own).max(axis=0)
        self.read = [
            unit.name for unit, after in zip(own, of_own, strict=True) if (abs(after - self.own) > rounding).any()
        ]

    def followed(self, levels: Levels) -> int:
        """Return the position of the output that differs most between the levels, whatever its unit."""
        gaps = gaps_of(levels.codes[self.rows], self.weight[self.rows], self.own)
        spreads = 1 if self.classes else self.own.var(axis=0).clip(min=1e-300)
        return int(((gaps**2).sum(axis=0) / spreads).argmax())

    def name_of(self, followed: int) -> Any:
        targets = self.sample.targets
        if len(targets) == 1 and is_plain_number(targets[0]):
            return None
        return output_names(targets)[effect_outputs(targets).index(self.outputs[followed])]

    def carriers(self, levels: Levels) -> pd.Series:
        """Return, by unit, the share of the levels' gaps that goes with it. It is NaN if there are none."""
        codes, weight, output = levels.codes[self.rows], self.weight[self.rows], self.followed(levels)
        gaps, left = (gaps_of(codes, weight, each)[..., output] for each in (self.own, self.exchanged))
        shares = (1 - left @ gaps / (gaps @ gaps or np.nan)).round(9) + 0.0
        return pd.Series(shares, [unit.name for unit in self.units], name="share").sort_values(
            ascending=False, kind="stable"
        )

    def outcomes(self, name: str, levels: Levels, reference: Any) -> tuple[pd.DataFrame, Any]:
        """Return a line for each level that has rows, and the level that the ratios are to."""
        output = self.followed(levels)
        decided = None if self.decided is None else self.decided[:, output]
        table = outcomes_by_level(self.means, levels.codes, self.predicted[:, output], decided, self._observed(output))
        if reference is None:
            code = self._default_reference(levels, table)
        elif reference not in levels.labels or (code := levels.labels.index(reference)) not in table.index:
            raise CPIError(f"No row that is scored has the level {reference!r} of {name!r}. Name another reference.")
        labels = pd.Index([levels.labels[each] for each in table.index], object)
        return with_ratios(table, code).set_axis(labels), levels.labels[code]

    def _default_reference(self, levels: Levels, table: pd.DataFrame) -> int:
        """Choose the level with the most weight, or the highest rate of the favourable class. It is a known one."""
        is_known = table.index.isin(levels.codes[levels.is_known])
        known = table[is_known] if is_known.any() else table
        if self.review.favourable is not None and (known["rows"] >= MIN_ROWS).any():
            return int(known["rate"][known["rows"] >= MIN_ROWS].idxmax())
        return int(known.index[np.bincount(levels.codes, self.means.weight)[known.index].argmax()])

    def _observed(self, followed: int) -> Floats | None:
        """Return what the prediction is the mean of. A score, a quantile or a survival curve has no such thing."""
        sample, target = self.sample, self.sample.targets[0]
        if not self.review.has_y or not (target.classes or is_plain_number(target)):
            return None
        y = sample.outcome.by_output[self.outputs[followed]]
        return sample.offset.removed(y) if sample.offset and not target.classes else y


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


def _on_small_levels(name: str, outcomes: pd.DataFrame) -> list[Note]:
    small = outcomes.index[outcomes["rows"] < MIN_ROWS].tolist()
    text = f"These levels of {name!r} have under {MIN_ROWS} rows, so little can be said of them: {listing(small)}."
    return [Note("small_levels", text)] if small else []
