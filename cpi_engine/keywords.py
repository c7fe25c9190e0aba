"""The keywords that the calls share, each declared once: its default, the calls that take it, and its flags.

The signatures of the calls, the parameters of the estimators and the flags of the command all follow from `Options`.
This file imports nothing slow, since `cpi --help` reads it.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

from cpi_engine.errors import CPIError
from cpi_engine.text import unknown_choice

if TYPE_CHECKING:
    import numpy as np

Names = str | int | Iterable[str | int]
Groups = Mapping[str, Names] | Literal["auto"]
LossChoice = str | Callable[[Any, Any], Any]
RandomState: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"
Rows = Literal["oob", "held_out", "cv"]
Function = TypeVar("Function", bound=Callable[..., Any])

MAX_DONORS = 1024
# `compare` and `report` take the keywords of both `explain` and `importance`. The estimators take those of `select`.
WHOLE_MODEL = frozenset({"explain", "select"})
SCORING = WHOLE_MODEL | {"importance"}
EVERY_CALL = SCORING | {"proxies", "dependence", "contributions"}


class Flag(NamedTuple):
    """Describes one flag of the command. It is called as its keyword is, unless it has a `name` of its own."""

    type: Any
    help: str
    metavar: str | None = None
    name: str | None = None
    alias: str | None = None


def keyword(default: Any, *flags: Flag, calls: Collection[str] = WHOLE_MODEL, by_row: bool = False) -> Any:
    """Declare a keyword. One that is `by_row` has a value for each row, and its flag names a column."""
    return field(default=default, metadata={"flags": flags, "calls": calls, "by_row": by_row})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Holds the keywords of one call. The docstrings of `explain` and `importance` say what each means."""

    rows: Literal["oob", "held_out"] | None = keyword(
        None, Flag(bool, "The rows are ones that the model never saw.", name="held_out"), calls=SCORING - {"select"}
    )
    cv: Any = keyword(None, Flag(int, "Fit copies of the model in K folds, and score each on the rest.", "K"))
    clusters: Any = keyword(
        None,
        Flag(str, "Labels rows that belong together, as a patient's or a query's do.", "COLUMN"),
        calls=EVERY_CALL - {"importance", "contributions"},
        by_row=True,
    )
    order: Any = keyword(
        None,
        Flag(str, "Each row's time, if near rows resemble each other.", "COLUMN"),
        calls=EVERY_CALL - {"importance", "contributions"},
        by_row=True,
    )
    exposure: Any = keyword(None, Flag(str, "The expected y is the model's rate times this.", "COLUMN"), by_row=True)
    offset: Any = keyword(None, Flag(str, "Added to the model's raw score, as base_margin is.", "COLUMN"), by_row=True)
    cutoff: float | None = keyword(
        None,
        Flag(float, "Decide for the last class above this. Default: the model's own decisions.", "P"),
        calls=WHOLE_MODEL | {"proxies"},
    )
    by: Any = keyword(
        None, Flag(str, "Also give the importance in each of its segments.", "COLUMN"), calls={"explain"}, by_row=True
    )
    interactions: int = keyword(0, Flag(int, "Also find this many pairs that interact most.", "N"), calls={"explain"})
    loss: LossChoice | None = keyword(
        None,
        Flag(
            str,
            "squared_error or absolute_error; error_rate, brier, log_loss or auc. For a whole model also "
            "poisson, gamma, tweedie:POWER, pinball:LEVELS, concordance, ndcg, and scikit-learn's scorers, such as f1.",
            "NAME",
        ),
        calls=SCORING,
    )
    scale: bool = keyword(False, Flag(bool, "Divide by the loss of the best constant."), calls={"importance"})
    groups: Groups | None = keyword(
        None,
        Flag(list[str], "Columns that move as one; may be repeated.", "NAME=A,B", name="group"),
        Flag(bool, "Group the columns that stand in for each other.", name="auto_groups"),
        calls=SCORING | {"contributions"},
    )
    features: Names | None = keyword(
        None,
        Flag(list[str], "Compute only these; may be repeated.", "A,B", alias="--feature"),
        calls={"explain", "importance", "dependence"},
    )
    sample_weight: Any = keyword(
        None, Flag(str, "Weights each row's loss.", "COLUMN", name="weight"), calls=SCORING | {"proxies"}, by_row=True
    )
    alpha: float = keyword(
        0.05, Flag(float, "The level of the verdicts and intervals. Default: 0.05."), calls={"explain", "proxies"}
    )
    score_model: Any = keyword(None)
    n_donors: int | None = keyword(
        None,
        Flag(int, "How many other values each row is given. Default: 16 or 6, and 256 for contributions."),
        calls=WHOLE_MODEL | {"contributions"},
    )
    n_repeats: int | None = keyword(
        None,
        Flag(int, "Draw this many permutations. Default: the exact mean of all.", alias="--repeats"),
        calls={"importance"},
    )
    per_row: bool = keyword(True, calls={"explain", "importance"})
    random_state: RandomState = keyword(None, Flag(int, "Fixes what is drawn.", alias="--seed"), calls=EVERY_CALL)
    n_jobs: int | None = keyword(
        None, Flag(int, "Threads; -1 for all cores. Default: 1.", alias="--jobs"), calls=EVERY_CALL
    )
    progress: bool | None = keyword(
        None, Flag(bool | None, "A bar on stderr. Default: for long work in a terminal."), calls=EVERY_CALL
    )

    # No keyword: what an estimator's `fit` was given, for the copies of the model inside it.
    fit_parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.rows, str | None) or self.rows not in (None, "oob", "held_out"):
            raise unknown_choice("rows", self.rows, ("oob", "held_out"))
        if self.rows is not None and self.cv is not None:
            raise CPIError("cv says which rows are scored, so rows (--held-out) does not apply. Pass one of the two.")
        if self.n_donors is not None and not (isinstance(self.n_donors, Integral) and 2 <= self.n_donors <= MAX_DONORS):
            raise CPIError(f"n_donors must be a whole number from 2 to {MAX_DONORS}, not {self.n_donors!r}.")
        if self.n_repeats is not None and not (isinstance(self.n_repeats, Integral) and self.n_repeats >= 1):
            raise CPIError(f"n_repeats must be None or a whole number from 1, not {self.n_repeats!r}.")
        if self.cutoff is not None and not (isinstance(self.cutoff, Real) and 0 < self.cutoff < 1):
            raise CPIError(f"cutoff must be a probability between 0 and 1, not {self.cutoff!r}.")
        if not (isinstance(self.interactions, Integral) and self.interactions >= 0):
            raise CPIError(f"interactions must be a number of pairs, such as 5, not {self.interactions!r}.")
        if isinstance(self.cv, Iterator):  # several models may need the same folds
            object.__setattr__(self, "cv", list(self.cv))
        require_level(self.alpha)
        require_regressor(self.score_model)

    @classmethod
    def of(cls, call: Callable[..., Any], given: Mapping[str, Any]) -> "Options":
        """Check the keywords that a call was `given`, and add its own defaults."""
        return cls(**with_defaults(call, given))

    @property
    def scored_rows(self) -> Rows:
        return "cv" if self.cv is not None else self.rows or "oob"

    @property
    def held_out(self) -> bool:
        return self.rows == "held_out"

    @cached_property
    def seed(self) -> int:
        return seed_from(self.random_state or 0)

    @property
    def labels(self) -> dict[str, Any]:
        """Return the keywords that label the rows. Each may be the name of a column of X."""
        return {name: getattr(self, name) for name in BY_ROW if name != "sample_weight"}


KEYWORDS = {declared.name: declared for declared in fields(Options) if declared.metadata}
BY_ROW = [name for name, declared in KEYWORDS.items() if declared.metadata["by_row"]]


def keywords_of(*calls: str) -> list[str]:
    """Name the keywords that any of these calls takes."""
    return [name for name, declared in KEYWORDS.items() if any(call in declared.metadata["calls"] for call in calls)]


def takes(names: Iterable[str], **defaults: Any) -> Callable[[Function], Function]:
    """Show these keywords in a function's signature, in place of its ``**keywords``. Some may get other `defaults`."""
    shared = [
        inspect.signature(Options).parameters[name].replace(default=defaults.get(name, KEYWORDS[name].default))
        for name in names
    ]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *shared])
        return function

    return decorate


def with_defaults(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a value for each of the shared keywords that the function `takes`, and refuse any other."""
    parameters = inspect.signature(function).parameters
    for name in given:
        if name in ("fit_weight", "in_bag", "trust", "adapter"):
            raise CPIError(f"{name} is a keyword of load_forest. Load the model with it, and pass the forest.")
        if name not in parameters:
            raise unknown_choice("option", name, [name for name in parameters if name != "self"])
    return {name: given.get(name, parameter.default) for name, parameter in parameters.items() if name in KEYWORDS}


class KeywordParameters:
    """Makes the keywords that a scikit-learn estimator's `__init__` `takes` its parameters."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        vars(self).update(parameters)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_defaults(type(self).__init__, {}))  # an older pickle lacks the newer ones
        super().__setstate__(state)  # type: ignore[misc]


def require_level(alpha: object) -> None:
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise CPIError(f"alpha must be a number between 0 and 1, such as 0.05, not {alpha!r}.")


def require_regressor(model: Any) -> None:
    usable = hasattr(model, "fit") and hasattr(model, "predict") and not isinstance(model, type)
    if model is not None and (not usable or hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise CPIError(
            f"score_model must be a regressor with fit and predict, such as Ridge(), not {model!r}. "
            "It predicts categories too, through their indicators."
        )


def seed_from(state: RandomState) -> int:
    import numpy as np

    if isinstance(state, Integral) and 0 <= state < 2**63:
        return int(state)
    if isinstance(state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(state.bytes(4))
    if state is None:
        return int.from_bytes(np.random.bytes(4))  # noqa: NPY002  np.random.seed applies, as in scikit-learn
    raise CPIError(f"random_state must be None, a whole number from 0, or a NumPy generator, not {state!r}.")
