"""The model files and the table file."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpi_engine.audit.model_set import blaming
from cpi_engine.cli.options import DataFlags, FileFlags, KeywordFlags, ModelFlags
from cpi_engine.cli.tables.reading import read_table
from cpi_engine.cli.tables.sheets import Dialect
from cpi_engine.data import UNKNOWN, Feature, Label, Target, Transform, as_dates, holds_dates, name_finder
from cpi_engine.errors import CPIError, DataMismatchError, InBagError, InvalidModelError, UnsupportedModelError
from cpi_engine.models import (
    Source,
    load_forest,
    native_inputs,
    objective_of,
    open_model,
    reading,
    recorded_targets,
    require_separate_trees,
    with_names,
)
from cpi_engine.schema import Forest
from cpi_engine.text import listing, unknown_choice


class Expected(NamedTuple):
    """What a model that is no forest records of its columns. Its `transform` is all of it."""

    inputs: tuple[Feature, ...]
    targets: tuple[Target, ...]
    transform: Transform | None


class OpenedModel:
    """A model file. It is loaded before the table, to say what to look for there, and perhaps again with it."""

    def __init__(self, path: Path, flags: ModelFlags, *, any_kind: bool = False) -> None:
        arguments = dict(_key_and_value(option) for option in options_by_model({path.stem: path}, flags)[path.stem])
        if flags.in_bag is not None:
            with flags.in_bag.open("rb") as file, reading(flags.in_bag):
                arguments["in_bag"] = np.load(file)
        self.flags = flags
        self.opened = open_model(path, trust=flags.trust, **{"adapter": flags.adapter, **arguments})
        self.known: list[Forest] = []
        self.expected: list[Forest | Expected] = []
        try:
            self.known.append(load_forest(self.opened))
            self.expected += self.known
        except InBagError:  # some models make sense only with their training data
            pass
        except UnsupportedModelError as error:
            if not any_kind or isinstance(error, InvalidModelError):
                raise
            self.expected += _expected_by(self.opened)

    @classmethod
    def of_separate_trees(cls, path: Path, flags: ModelFlags) -> "OpenedModel":
        model = cls(path, flags)
        for forest in model.known:
            require_separate_trees(forest)
        return model

    def source(self, table: "Table") -> Source:
        return replace(self.opened, fit_weight=table.column(self.flags.fit_weight, "--fit-weight"))

    def alone(self) -> Forest:
        if self.flags.fit_weight is not None:
            raise CPIError("--fit-weight is a column of the training data, which is not in use here. Leave it out.")
        return self.known[0] if self.known else load_forest(self.opened)

    def for_rows(self, table: "Table", keywords: KeywordFlags) -> Forest | Source:
        """The source goes along where it can tell more: a live model its own prediction, and a file its bags."""
        is_live = not isinstance(self.opened.model, Path | Forest)
        if keywords.given.get("held_out"):
            forest = self.alone()
            return self.source(table) if is_live or forest.trees[0].in_bag is None else forest
        return self.source(table) if is_live else self.trained_on(table)

    def trained_on(self, table: "Table") -> Forest:
        """The forest with its bags. `importance` will check the data."""
        if self.known and self.known[0].trees[0].in_bag is not None and self.flags.fit_weight is None:
            return self.known[0]
        return self.checked_against(table)

    def checked_against(self, table: "Table") -> Forest:
        return load_forest(self.source(table), table.X, table.y)


def _expected_by(source: Source) -> list[Expected]:
    model = source.model
    if not (inputs := with_names(native_inputs(model) or (), source)):
        return []
    whole = Transform(inputs=inputs, function=model.predict) if hasattr(model, "predict") else None
    return [Expected(inputs, recorded_targets(model) or objective_of(model).targets or (Target(),), whole)]


class Table:
    """A data file, parted into X, y and the columns of weights."""

    def __init__(
        self,
        path: Path,
        flags: FileFlags,
        forests: Sequence[Forest | Expected],
        keywords: KeywordFlags | None = None,
        fit_weight: str | None = None,
        complete: bool = True,
        protected: Sequence[str] | None = None,
    ) -> None:
        """The columns of `keywords` and `fit_weight` are no features. `forests` are `complete` unless some model
        will load only with the data. There is a y only if the `flags` can name one."""
        self.path = path
        named = [feature for forest in forests for feature in forest.inputs if feature.name is not None]
        targets = _outcome_columns(flags, forests) if isinstance(flags, DataFlags) else []
        keywords = keywords or KeywordFlags()
        clusters = keywords.given.get("clusters")
        others = [*(name for _, name in keywords.columns.values()), *filter(None, [fit_weight])]
        expected: dict[str, Sequence[Label] | None] = dict.fromkeys([*targets, *others])
        expected |= {feature.name: feature.categories for feature in named if feature.name is not None}
        for forest in forests[::-1]:
            expected |= {name: target.classes for name, target in zip(targets, forest.targets, strict=False)}
        dialect = Dialect(flags.separator, flags.decimal, flags.encoding, flags.sheet)
        by_name = complete and 0 < len(named) == sum(len(forest.inputs) for forest in forests)
        texts = [clusters] if clusters and name_finder([each.name for each in named])(clusters) == UNKNOWN else []
        hashed = {str(feature.name): feature.label_hashes for feature in named if feature.label_hashes is not None}
        parting = [name for each in protected or () for name in (each, *each.split(","))] + [
            keywords.given.get("by", "")
        ]
        codes = [name for name in parting if name and name_finder([each.name for each in named])(name) == UNKNOWN]
        self.frame = read_table(
            path, expected, dialect, only_expected=by_name, as_text=texts, as_codes=codes, hashed=hashed
        )
        self.find = name_finder(list(self.frame.columns))

        features = {self.find(feature.name) for feature in named}
        if not targets and isinstance(flags, DataFlags):
            spare = [name for at, name in enumerate(self.frame.columns) if at not in features]
            needed = "--time and --event, each" if forests and forests[0].targets[0].task == "survival" else "--target,"
            choice = f"as one of {listing(spare)}" if spare else f"and add its column to {path}"
            raise CPIError(f"The target's name could not be read from the model. Pass {needed} {choice}.")
        outcomes = [self.column(name, "--target") for name in targets]
        self.y = pd.concat(outcomes, axis=1) if len(outcomes) > 1 else next(iter(outcomes), None)
        if features & {self.find(name) for name in targets}:
            raise CPIError(f"--target {listing(targets)} is one of the model's features. Name the column of y.")
        # The library itself knows whether a model reads the column of the segments.
        labels = [name for keyword, (_, name) in keywords.columns.items() if keyword != "by"]
        apart = {self.find(name) for name in [*targets, *labels, fit_weight] if name} - features
        self.X = self.frame.iloc[:, [at for at in range(self.frame.shape[1]) if at not in apart]]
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
    names = flags.target or list(dict.fromkeys(next(filter(None, stored), [])))
    if flags.target and not flags.event and any(forest.targets[0].score for forest in forests):
        return names  # a booster's own form of survival, or a ranker's y
    may_be_survival = flags.time and flags.event and not any(isinstance(each, Forest) for each in forests)
    if not (may_be_survival or any(forest.targets[0].task == "survival" for forest in forests)):
        if flags.time or flags.event:
            raise CPIError("--time and --event are for survival models. Name this model's y with --target.")
        return names
    time, event, *_ = (*names, None, None)
    pair = [flags.time or time, flags.event or event or next((each.targets[0].event for each in forests), None)]
    return [name for name in pair if name] if all(pair) else []


def whole_table(path: Path, flags: FileFlags) -> pd.DataFrame:
    return read_table(path, {}, Dialect(flags.separator, flags.decimal, flags.encoding, flags.sheet))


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


def named_paths(arguments: list[str]) -> dict[str, Path]:
    """A model goes by the name that it was given, or by the shortest part of its path that no other has."""
    choices = []
    for position, argument in enumerate(arguments, 1):
        name, equals, rest = argument.partition("=")
        if equals and name and not Path(argument).exists():
            choices.append((Path(rest), [name]))
        else:
            path = Path(argument)
            choices.append((path, [path.stem, path.name, argument, f"{path.stem} ({position})"]))
    counts = Counter(name for _, names in choices for name in set(names))
    paths = {next((name for name in names if counts[name] == 1), names[0]): path for path, names in choices}
    if len(paths) < len(arguments):
        raise CPIError("Two models have the same name. Give each its own, as NAME=PATH.")
    return paths


def open_models(
    paths: dict[str, Path],
    flags: ModelFlags,
    data_file: Path,
    data: DataFlags,
    keywords: KeywordFlags,
    every_column: bool = False,
    protected: Sequence[str] | None = None,
) -> tuple[dict[str, Source], Table]:
    options = options_by_model(paths, flags)
    models = {}
    for name, path in paths.items():
        with blaming(name if len(paths) > 1 else None):
            models[name] = OpenedModel(path, dataclasses.replace(flags, option=options[name]), any_kind=True)
    known = [forest for model in models.values() for forest in model.expected]
    table = Table(
        data_file, data, known, keywords, flags.fit_weight, len(known) == len(models) and not every_column, protected
    )
    return {name: model.source(table) for name, model in models.items()}, table
