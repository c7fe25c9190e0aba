"""From paths and flags to the library's arguments."""

import dataclasses
import json
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.cli.options import DataFlags, ExplainFlags, FileFlags, MethodFlags, ModelFlags, RowFlags, ScoringFlags
from cpi_engine.cli.tables.reading import read_table
from cpi_engine.cli.tables.sheets import Dialect
from cpi_engine.data import UNKNOWN, Feature, Label, Target, Transform, as_dates, holds_dates, name_finder
from cpi_engine.errors import CPIError, DataMismatchError, InBagError, InvalidModelError, UnsupportedModelError
from cpi_engine.models import (
    Source,
    load_forest,
    native_inputs,
    open_model,
    reading,
    recorded_targets,
    require_separate_trees,
)
from cpi_engine.sampling import Method, Noising, choose_method
from cpi_engine.schema import Forest
from cpi_engine.text import listing, unknown_choice


class Expected(NamedTuple):
    """What a model that is no forest records of its columns. Its `transform` is all of it."""

    inputs: tuple[Feature, ...]
    targets: tuple[Target, ...]
    transform: Transform | None


class Model:
    """A model file. It is loaded before the table, to say what to look for there, and perhaps again with it."""

    def __init__(self, path: Path, flags: ModelFlags, *, any_kind: bool = False) -> None:
        self.flags, self.opened = flags, open_model(path, flags.trust)
        self.arguments: dict[str, Any] = {
            "adapter": flags.adapter,
            **dict(_key_and_value(option) for option in options_by_model({path.stem: path}, flags)[path.stem]),
        }
        if flags.in_bag is not None:
            with flags.in_bag.open("rb") as file, reading(flags.in_bag):
                self.arguments["in_bag"] = np.load(file)
        self.known: list[Forest] = []
        self.expected: list[Forest | Expected] = []
        try:
            self.known.append(load_forest(self.opened, **self.arguments))
            self.expected += self.known
        except InBagError:  # some models make sense only with their training data
            pass
        except UnsupportedModelError as error:
            if not any_kind or isinstance(error, InvalidModelError):
                raise
            if inputs := native_inputs(self.opened):
                whole = (
                    Transform(inputs=inputs, function=self.opened.predict) if hasattr(self.opened, "predict") else None
                )
                self.expected.append(Expected(inputs, recorded_targets(self.opened) or (Target(),), whole))

    @classmethod
    def of_separate_trees(cls, path: Path, flags: ModelFlags) -> "Model":
        model = cls(path, flags)
        for forest in model.known:
            require_separate_trees(forest)
        return model

    def source(self, table: "Table") -> Source:
        return Source(self.opened, self.arguments, table.column(self.flags.fit_weight, "--fit-weight"))

    def alone(self) -> Forest:
        if self.flags.fit_weight is not None:
            raise CPIError("--fit-weight is a column of the training data, which is not in use here. Leave it out.")
        return self.known[0] if self.known else load_forest(self.opened, **self.arguments)

    def for_rows(self, table: "Table", held_out: bool) -> Forest | Source:
        """The source goes along where it can tell more: a live model its own prediction, and a file its bags."""
        is_live = not isinstance(self.opened, Path | Forest)
        if held_out:
            forest = self.alone()
            return self.source(table) if is_live or forest.trees[0].in_bag is None else forest
        return self.source(table) if is_live else self.trained_on(table)

    def trained_on(self, table: "Table") -> Forest:
        """The forest with its bags. `importance` will check the data."""
        if self.known and self.known[0].trees[0].in_bag is not None and self.flags.fit_weight is None:
            return self.known[0]
        return self.checked_against(table)

    def checked_against(self, table: "Table") -> Forest:
        weights = table.column(self.flags.fit_weight, "--fit-weight")
        return load_forest(self.opened, table.X, table.y, fit_weight=weights, **self.arguments)


class Table:
    """A data file, parted into X, y and the columns of weights."""

    def __init__(
        self,
        path: Path,
        flags: DataFlags,
        forests: Sequence[Forest | Expected],
        weights: Sequence[str | None],
        complete: bool = True,
        clusters: str | None = None,
    ) -> None:
        """`weights` names columns of numbers that are no features. `forests` are `complete` unless some model will
        load only with the data."""
        self.path = path
        named = [feature for forest in forests for feature in forest.inputs if feature.name is not None]
        targets = _outcome_columns(flags, forests)
        others = [name for name in (*weights, clusters) if name is not None]
        expected: dict[str, Sequence[Label] | None] = dict.fromkeys([*targets, *others])
        expected |= {feature.name: feature.categories for feature in named if feature.name is not None}
        for forest in forests[::-1]:
            expected |= {name: target.classes for name, target in zip(targets, forest.targets, strict=False)}
        dialect = Dialect(flags.separator, flags.decimal, flags.encoding, flags.sheet)
        by_name = complete and 0 < len(named) == sum(len(forest.inputs) for forest in forests)
        texts = [clusters] if clusters and name_finder([each.name for each in named])(clusters) == UNKNOWN else []
        self.frame = read_table(path, expected, dialect, only_expected=by_name, as_text=texts)
        self.find = name_finder(list(self.frame.columns))

        features = {self.find(feature.name) for feature in named}
        if not targets:
            spare = [name for at, name in enumerate(self.frame.columns) if at not in features]
            needed = "--time and --event, each" if forests and forests[0].targets[0].times else "--target,"
            choice = f"as one of {listing(spare)}" if spare else f"and add its column to {path}"
            raise CPIError(f"The model does not store its target's name. Pass {needed} {choice}.")
        self.y = pd.concat([self.column(name, "--target") for name in targets], axis=1)
        if features & {self.find(name) for name in targets}:
            raise CPIError(f"--target {listing(targets)} is one of the model's features. Name the column of y.")
        apart = {self.find(name) for name in [*targets, *others]} - features
        self.X = self.frame.iloc[:, [at for at in range(self.frame.shape[1]) if at not in apart]]
        self.y = self.y.iloc[:, 0] if len(targets) == 1 else self.y
        for forest in forests:
            if forest.transform is not None:
                self.X = _with_dates(self.X, forest.transform)

    def column(self, name: str | None, flag: str) -> pd.Series | None:
        if name is None:
            return None
        if self.find(name) == UNKNOWN:
            amount = "several columns" if name in self.frame.columns else "no column"
            raise DataMismatchError(
                f"{self.path} has {amount} {name!r}, needed for {flag}. Its columns are {listing(self.frame.columns)}."
            )
        return self.frame.iloc[:, self.find(name)]


def _with_dates(X: pd.DataFrame, steps: Transform) -> pd.DataFrame:
    """A text file cannot tell dates from text, so they become dates only if the model's steps refuse the text."""
    find = name_finder([feature.name for feature in steps.inputs if feature.categories is None])
    dated = [
        name for name, column in X.items() if find(name) != UNKNOWN and column.dtype.kind == "O" and holds_dates(column)
    ]
    try:
        if dated:
            steps.apply(X.head())
    except Exception:
        return X.assign(**{name: as_dates(X[name], f"Column {name!r}") for name in dated})
    return X


def _outcome_columns(flags: DataFlags, forests: Sequence[Forest | Expected]) -> list[str]:
    stored = ([name for each in forest.targets for name in (each.name, each.event) if name] for forest in forests)
    names = flags.target or next(filter(None, stored), [])
    may_be_survival = flags.time and flags.event and not any(isinstance(each, Forest) for each in forests)
    if not (may_be_survival or any(forest.targets[0].times for forest in forests)):
        if flags.time or flags.event:
            raise CPIError("--time and --event are for survival forests. Name this model's y with --target.")
        return names
    time, event, *_ = (*names, None, None)
    pair = [flags.time or time, flags.event or event or next((each.targets[0].event for each in forests), None)]
    return [name for name in pair if name] if all(pair) else []


def whole_table(path: Path, flags: FileFlags) -> pd.DataFrame:
    return read_table(path, {}, Dialect(flags.separator, flags.decimal, flags.encoding, flags.sheet))


def columns_named(given: Sequence[str] | None, frame: pd.DataFrame) -> list[str]:
    names, find = [name for each in given or () for name in _names(each, frame)], name_finder(list(frame.columns))
    if unknown := [name for name in names if find(name) == UNKNOWN]:
        raise unknown_choice("column", unknown[0], frame.columns)
    return [frame.columns[find(name)] for name in names]


def configured_method(name: str, flags: MethodFlags) -> Method:
    method = Noising() if name == Noising.name else choose_method(name)
    refuse_flags(name, vars(flags), but=vars(method))
    settings = {key: value for key, value in vars(flags).items() if value is not None}
    return dataclasses.replace(method, **settings)  # type: ignore[type-var]


def refuse_flags(method: str, flags: Mapping[str, Any], but: Container[str]) -> None:
    for key, value in flags.items():
        if value is not None and value is not False and key not in but:
            raise CPIError(f"--{key.replace('_', '-')} does not apply to --method {method}. Leave it out.")


def scoring_arguments(flags: ScoringFlags, table: Table) -> dict[str, Any]:
    return _row_arguments(flags, table) | {"scale": flags.scale, "n_repeats": flags.n_repeats}


def explain_arguments(rows: RowFlags, flags: ExplainFlags, table: Table) -> dict[str, Any]:
    columns = {name: table.column(getattr(flags, name), f"--{name}") for name in ("clusters", "order")}
    return _row_arguments(rows, table) | {
        name: value for name, value in (vars(flags) | columns).items() if value is not None
    }


def audit_arguments(scoring: ScoringFlags, flags: ExplainFlags, table: Table) -> dict[str, Any]:
    return scoring_arguments(scoring, table) | explain_arguments(scoring, flags, table)


def _row_arguments(flags: RowFlags, table: Table) -> dict[str, Any]:
    groups = dict(_group(given, table) for given in flags.group or [])
    if len(groups) < len(flags.group or []):
        raise CPIError("Two groups have the same name. List all of a group's columns at once, as --group NAME=A,B.")
    if groups and flags.auto_groups:
        raise CPIError("Pass --group or --auto-groups, and not both.")
    return {
        **({"rows": "held_out"} if flags.held_out else {}),
        "loss": flags.loss,
        "features": flags.features and [name for given in flags.features for name in _names(given, table.frame)],
        "groups": "auto" if flags.auto_groups else groups,
        "sample_weight": table.column(flags.weight, "--weight"),
        "random_state": flags.random_state,
        "n_jobs": flags.n_jobs,
        "progress": flags.progress,
    }


def _names(given: str, frame: pd.DataFrame) -> list[str]:
    """A list with commas, unless the whole is a column's name."""
    return [given] if given in frame.columns else [name.strip() for name in given.split(",")]


def _group(given: str, table: Table) -> tuple[str, list[str]]:
    name, equals, members = given.partition("=")
    if not equals:
        raise CPIError(f"--group takes NAME=A,B, such as size=height,weight, not {given!r}.")
    return name, _names(members, table.frame)


def options_by_model(paths: dict[str, Path], flags: ModelFlags) -> dict[str, list[str]]:
    options: dict[str, list[str]] = {name: [] for name in paths}
    # An option for one model comes last, and so overrides one for all.
    for option in sorted(flags.option or [], key=lambda option: ":" in option.partition("=")[0]):
        owner = option.partition("=")[0].rpartition(":")[0]
        owners = [name for name, path in paths.items() if owner in ("", name, path.name, str(path))]
        if not owners:
            raise unknown_choice("model in --option", owner, paths)
        for name in owners:
            options[name].append(option.removeprefix(f"{owner}:"))
    return options


def _key_and_value(option: str) -> tuple[str, Any]:
    key, equals, value = option.partition("=")
    if not equals or not key.isidentifier() or key in ("model", "X", "y", "in_bag", "fit_weight", "trust"):
        raise CPIError(f"--option takes an adapter's KEY=VALUE, such as seed=1, not {option!r}.")
    with suppress(ValueError):
        return key, json.loads(value)
    return key, value
