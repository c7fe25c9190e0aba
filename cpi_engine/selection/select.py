"""The smallest set of features that predicts nearly as well as all."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.data import Unit, arrange_units, columns_at, own_table, row_labels
from cpi_engine.engine import dependence_in_table, notes_on
from cpi_engine.errors import CPIError
from cpi_engine.inference import Baseline
from cpi_engine.keywords import Names, Options, keywords_of, takes
from cpi_engine.measures.counted_rows import counted_rows, on_rows
from cpi_engine.measures.dependence import described_table
from cpi_engine.measures.explain import scoring_info
from cpi_engine.measures.problem import prepare
from cpi_engine.models import Model, open_model, resolve
from cpi_engine.notes import Note, raise_warnings, warning
from cpi_engine.parallel.progress import counting
from cpi_engine.parallel.workers import Workers
from cpi_engine.results import Dependence, Selection
from cpi_engine.selection.elimination import Elimination, Step
from cpi_engine.selection.replicas import choice, replicas_of, replicated_folds, rise_on_new_rows
from cpi_engine.selection.trials import Task, Trial, columns_of

N_DONORS = 4
# The kept features stand in for a column if they predict this share of it. It is empirical.
MIN_REPLACED = 0.3
TESTS_ONLY = ("missed", "constant_features")
BLANKS = Note(
    "blank_columns",
    "The model's settings may refer to columns that were dropped, so these were given one value, or shuffled if a "
    "step refuses that, and not taken away.",
)
NO_COST = warning("no_cost", "The rows are too few to be parted twice, so the cost is not known. Pass more rows.")
DEPENDENT_ROWS = warning(
    "dependent_rows",
    "Rows seem to depend on each other, as those of one patient or of a time series do. Then the choice may keep "
    "features that only tell such rows apart. Pass clusters= (--clusters) or order= (--order).",
)


@takes(keywords_of("select"), cv=5)
def select(
    model: Any,
    X: Any,
    y: Any,
    *,
    tolerance: float = 0.01,
    keep: Names | None = None,
    **keywords: Any,
) -> Selection:
    """Which features can be dropped, all together, and what does that cost on new rows?

    The weakest features by conditional importance are dropped step by step, and copies of the model are fitted again
    after each. All that is repeated within each fold, and scored on the fold's other rows. These rows say how many
    features the tolerance needs, and what the choice costs.

    Parameters
    ----------
    model
        An estimator or pipeline that can be fitted again. It need not be fitted, and is never changed.
    tolerance
        The share of the full model's advantage over the best constant that may be lost.
    keep
        Columns or groups that must stay, by name or position.
    groups
        ``{name: [columns]}`` or ``"auto"``. A group's members go or stay together.
    n_donors
        As for `explain`, but 4 by default.
    progress
        Whether to show on stderr how far it is. By default long work shows a bar in a terminal or notebook, and
        otherwise writes a line every ten seconds.
    **keywords
        The others of `explain` that say how a model is scored, such as `clusters`, `loss` and `sample_weight`. `cv` is
        5 by default.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> from sklearn import datasets, linear_model
    >>> X, y = datasets.make_friedman1(300, 6, random_state=0)
    >>> cpi.select(linear_model.LinearRegression(), X[:, [0, 3, 5]], y).kept
    ['x0', 'x1']
    """
    return selection_of(model, X, y, tolerance, keep, Options.of(select, keywords))


def selection_of(model: Any, X: Any, y: Any, tolerance: float, keep: Names | None, options: Options) -> Selection:
    options = replace(options, n_donors=options.n_donors or N_DONORS)
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise CPIError(f"tolerance must be a share from 0 to below 1, such as 0.01, not {tolerance!r}.")
    workers = Workers(options.n_jobs, progress=False, in_caller=True)
    task = _task(model, X, y, replace(options, progress=False, random_state=options.seed))
    columns = [Unit(name, (index,)) for index, name in enumerate(task.model.names)]
    if options.groups is None and keep is not None:  # a misspelt name is refused before any fit
        _units_to_keep(columns, columns, keep)
    full = Trial(prepare(task.model, task.y, task.labels, task.options))
    task = replace(task, units=full.prepared.problem.study.units, trusts_trees=full.is_all_in_trees)
    must_stay = _units_to_keep(columns, task.units, keep)

    n_paths = 1 + len(replicated_folds(full.prepared.splits))
    with counting(len(task.units) * n_paths, "select, dropping features", options.progress) as advance:
        elimination = Elimination(task, full, must_stay, tolerance, advance)
        steps = list(elimination)
        replicas = replicas_of(task, full, must_stay, tolerance, advance)
        # A lone replica can either say where to stop or what that costs.
        chosen = choice(steps, elimination, full, replicas if len(replicas) > 1 else [])
        rise, bound = rise_on_new_rows(chosen, full, replicas)

    notes = _notes(full) + [BLANKS] * chosen.has_blanks + [NO_COST] * bool(np.isnan(rise))
    advantage = elimination.advantage or np.nan
    names = task.model.names_in_x
    raise_warnings(notes)
    return Selection(
        kept=[names[column] for column in columns_of(chosen.units)],
        labels=_labels(task.model),
        cost=float(rise / advantage),
        cost_high=float(bound / advantage),
        path=_path(steps, full.baseline, advantage, names),
        reasons=_reasons(task, full, [step for step in steps if step.n_columns >= chosen.n_columns], names, workers),
        info=scoring_info(full.prepared, full.baseline, notes) | {"tolerance": float(tolerance)},
    )


def _task(model: Any, X: Any, y: Any, options: Options) -> Task:
    source = open_model(model)
    if X is None or y is None or options.cv is None:
        raise CPIError("X, y and cv are all needed.")
    labels = row_labels(X, y, **options.labels)
    resolved = resolve(source, X, y, "cv", labels.columns)
    counted = counted_rows(resolved, y, options)
    return (
        Task(resolved, y, labels, options) if counted is None else Task(*on_rows(counted, resolved, y, labels, options))
    )


def _labels(model: Model) -> dict[str, Any]:
    """Return X's own label for each column that is reported under another name, as a number or a tuple is."""
    labels = model.table.columns.tolist() if isinstance(model.table, pd.DataFrame) else model.names_in_x
    return {name: label for name, label in zip(model.names_in_x, labels, strict=True) if name != label}


def _units_to_keep(columns: list[Unit], units: Sequence[Unit], keep: Names | None) -> set[str]:
    """Name the units that `keep` asks for, itself or through a member."""
    if keep is None or (isinstance(keep, Sized) and not len(keep)):
        return set()
    groups = {unit.name: list(unit.features) for unit in units if unit not in columns}
    return {unit.name for unit in arrange_units(columns, groups, keep, by_member=True)[1]}


def _notes(full: Trial) -> list[Note]:
    """Keep what `explain` would say of the model and the rows, but not of its tests."""
    prepared = full.prepared
    problem = replace(prepared.problem, suspicions=())
    notes = [*prepared.notes, *notes_on(problem, full.baseline, full.models.design, [])]
    is_suspect = any(suspicion.note.level == "warning" for suspicion in prepared.problem.suspicions)
    return [note for note in notes if note.code not in TESTS_ONLY] + [DEPENDENT_ROWS] * is_suspect


def _path(steps: Sequence[Step], full: Baseline, advantage: float, names: Sequence[str]) -> pd.DataFrame:
    in_x = dict(zip(full.sample.names, names, strict=True))
    members = {unit.name: [names[feature] for feature in unit.features] for unit in steps[0].units}
    rows = [
        {
            "loss": full.mean_loss + step.rise.estimate,
            "cost": step.rise.estimate / advantage,
            "dropped": [member for name in step.dropped for member in members[name]],
            "stand_ins": {
                members[name][0]: [in_x[other] for other in worth.stand_ins]
                for name, worth in step.dropped.items()
                if worth.stand_ins
            },
        }
        for step in steps
    ]
    return pd.DataFrame(rows, pd.Index([step.n_columns for step in steps], name="n_features"))


def _reasons(task: Task, full: Trial, steps: Sequence[Step], names: Sequence[str], workers: Workers) -> pd.DataFrame:
    """Say of each dropped column what the kept ones predict of it, and why it could go."""
    kept = columns_of(steps[-1].units)
    worths = {name: worth for step in steps for name, worth in step.dropped.items()}
    gone = [unit for unit in task.units if unit.name in worths]
    needed = full.needed_among([unit for unit in gone if not worths[unit.name].is_clear])
    is_clear = {
        feature: worths[unit.name].is_clear or unit.name in needed for unit in gone for feature in unit.features
    }
    dropped = sorted(is_clear)
    columns = [[feature, *kept] for feature in dropped]
    dependences = workers.all_of(partial(_of_first, task, names), columns, "columns")
    rows = []
    for feature, dependence in zip(dropped, dependences, strict=True):
        r_squared = dependence.r_squared.iloc[0]
        stand_ins = dependence.stand_ins["stand_in"].tolist() if r_squared >= MIN_REPLACED else []
        reason = "replaced" if stand_ins else "said little" if is_clear[feature] else "said nothing"
        rows.append((reason, r_squared, stand_ins))
    index = pd.Index([names[feature] for feature in dropped], name="feature")
    return pd.DataFrame(rows, index, ["reason", "r_squared", "stand_ins"]).astype({"r_squared": float})


def _of_first(task: Task, names: Sequence[str], columns: Sequence[int]) -> Dependence:
    """Return what the rest of these columns predict of the first."""
    table = columns_at(own_table(task.model.table), columns)
    inputs = [task.model.inputs[column] for column in columns]
    described = described_table(table, [names[column] for column in columns], inputs, task.labels, task.options)
    return dependence_in_table(*described, [0], Workers(1, progress=False), task.options.score_model)
