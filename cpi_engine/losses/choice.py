"""Losses by name or as a function, for single trees and for a whole model."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpi_engine.data import Target, described_sample
from cpi_engine.errors import CPIError
from cpi_engine.keywords import LossChoice
from cpi_engine.losses.classification import AUC, Brier, ErrorRate, LogLoss, UserClassLoss
from cpi_engine.losses.loss import ONLY_EXPLAIN, Loss, function_name
from cpi_engine.losses.metric import from_function, from_scorer, is_scorer
from cpi_engine.losses.order import NDCG, Concordance
from cpi_engine.losses.regression import Deviance, Distance, Pinball, UserNumberLoss, level_of
from cpi_engine.losses.survival import IntegratedBrier
from cpi_engine.text import unknown_choice

# The first of each is the default.
LOSSES: dict[str, tuple[Loss, ...]] = {
    "regression": (Distance("squared_error", squared=True), Distance("absolute_error", squared=False)),
    "classification": (ErrorRate(), Brier(), LogLoss(), AUC()),
    "survival": (IntegratedBrier(),),
}
# scikit-learn's names for losses that are a mean over rows, and so need no resampling.
SAME_AS_OURS = {
    "neg_mean_squared_error": "squared_error",
    "neg_mean_absolute_error": "absolute_error",
    "accuracy": "error_rate",
    "neg_brier_score": "brier",
    "neg_log_loss": "log_loss",
    "roc_auc": "auc",
}
POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
# Single trees cannot be scored by these.
ONLY_WHOLE = {"regression": ("pinball", *POWERS), "survival": ("concordance",), "ranking": ("ndcg", "concordance")}


def choose_loss(loss: LossChoice | None, targets: Sequence[Target]) -> Loss:
    task = targets[0].task
    named = {each.name: each for each in LOSSES[task]}
    if loss is None or (task, loss) == ("survival", "brier"):
        return LOSSES[task][0]
    if is_scorer(loss):
        raise CPIError(ONLY_EXPLAIN)
    if callable(loss) and task != "survival":
        return (UserNumberLoss if task == "regression" else UserClassLoss)(function_name(loss), loss)
    if not isinstance(loss, str) or loss not in named:
        error = unknown_choice(f"{task} loss", function_name(loss) if callable(loss) else loss, named)
        raise error if task == "survival" else CPIError(f"{error} {ONLY_EXPLAIN}")
    if not named[loss].is_mean and len(targets) > 1:
        raise CPIError('The AUC is for one target. For several, use loss="brier".')
    return named[loss]


def loss_for_decisions(targets: Sequence[Target]) -> str | None:
    """The error rate is too coarse to compare or select by, and some libraries' trees cannot give it."""
    return None if targets[0].classes is None else "brier"


def choose_model_loss(loss: LossChoice | None, targets: Sequence[Target], X: Any = None) -> Loss:
    """Choose the loss of a whole model, which scikit-learn's scorers and metrics can judge too. A scorer may read X."""
    target, loss = targets[0], loss or _default_name(targets)
    name, numbers = _parsed(loss)
    if name in ONLY_WHOLE.get(target.task, ()):
        return _by_name(name, numbers, targets)
    of_trees = [] if target.score else [each.name for each in LOSSES[target.task]]
    named = [*of_trees, *ONLY_WHOLE.get(target.task, ())]
    ours = SAME_AS_OURS.get(name)
    if ours in of_trees and (target.n_outputs <= 2 or ours not in ("auc", "brier")):
        loss = ours
    if loss is None or loss in of_trees or (target.times and loss == "brier"):
        return choose_loss(loss, targets)
    is_for_other_task = any(name in names for names in ONLY_WHOLE.values()) or any(
        name == each.name for losses in LOSSES.values() for each in losses
    )
    if is_for_other_task or target.task in ("survival", "ranking"):
        raise unknown_choice(f"{target.task} loss", name or function_name(loss), named)
    metric = _metric(loss, target, X, named)
    if metric and len(targets) > 1 and target.classes is not None:
        raise CPIError('A scorer or metric is for one set of classes. For several, use loss="brier" or "error_rate".')
    return metric or choose_loss(loss, targets)


def targets_of_loss(loss: LossChoice | None, y_is_censored: bool) -> tuple[Target, ...]:
    """Return what a model of numbers must predict if this loss is to judge it, or nothing if a mean will do."""
    name, numbers = _parsed(loss)
    if name == "pinball":
        return tuple(Target(quantile=level) for level in _levels(numbers))
    if name in ONLY_WHOLE["ranking"]:
        return (Target(score="risk" if y_is_censored else "rank"),)
    if not callable(loss):
        return ()
    y = np.linspace(0.1, 0.9, 13)
    try:
        level = level_of(
            choose_model_loss(loss, [Target()]), described_sample(y[:, None], ["x"], [Target()], y, None, True)
        )
    except CPIError:  # it is for classes
        return ()
    return (Target(quantile=level),) if level else ()


def is_for_numbers(loss: LossChoice | None) -> bool:
    """Tell whether its name settles that the model predicts numbers, and not classes."""
    name = _parsed(loss)[0] or function_name(loss)
    return name.endswith(("squared_error", "absolute_error")) or name in ("r2", "r2_score", *POWERS)


def is_for_classes(loss: LossChoice | None) -> bool:
    """Tell whether its name settles that the model predicts classes. The Brier score also serves survival."""
    name = _parsed(loss)[0]
    return SAME_AS_OURS.get(name, name) in ("error_rate", "log_loss", "auc")


def _default_name(targets: Sequence[Target]) -> str | None:
    if targets[0].score:
        return "ndcg" if targets[0].score == "rank" else "concordance"
    return "pinball" if targets[0].quantile else loss_for_decisions(targets)


def _parsed(loss: LossChoice | None) -> tuple[str, list[float]]:
    """Part a loss such as "pinball:0.1,0.9" into its name and its numbers. A function has neither."""
    if not isinstance(loss, str):
        return "", []
    name, colon, numbers = loss.partition(":")
    if name not in ("pinball", "tweedie"):
        return loss, []
    try:
        return name, [float(number) for number in numbers.split(",")] if colon else []
    except ValueError:
        raise CPIError(f'A loss takes numbers after its colon, as in "pinball:0.9", not {loss!r}.') from None


def _levels(numbers: Sequence[float]) -> Sequence[float]:
    if not all(0 < level < 1 for level in numbers):
        raise CPIError(f'The level of a quantile lies between 0 and 1, as in "pinball:0.9", not {numbers}.')
    return numbers


def _by_name(name: str, numbers: list[float], targets: Sequence[Target]) -> Loss:
    if name == "pinball":
        own = [target.quantile for target in targets if target.quantile]
        levels = own if sorted(numbers) in ([], sorted(own)) else _levels(numbers)
        if len(levels) != len(targets):
            raise CPIError(
                f"The pinball loss needs the level of each of the model's {len(targets)} output(s), as in "
                'loss="pinball:0.9" or "pinball:0.1,0.9".'
            )
        return Pinball(tuple(levels))
    if name in POWERS:
        if len(numbers) > 1 or not 1 <= (power := (*numbers, POWERS[name])[0]) <= 3:
            raise CPIError(f'The Tweedie loss takes one power from 1 to 3, as in "tweedie:1.5", not {numbers}.')
        return Deviance(name, power)
    return NDCG() if name == "ndcg" else Concordance()


def _metric(loss: LossChoice, target: Target, X: Any, named: Sequence[str]) -> Loss | None:
    """Return None for a function that gives a loss for each row."""
    if callable(loss):
        return from_scorer(_scorer_name(loss), loss, target, X) if is_scorer(loss) else from_function(loss, target)
    from sklearn.metrics import get_scorer, get_scorer_names

    if loss not in get_scorer_names():
        raise unknown_choice("loss", loss, [*named, *get_scorer_names()])
    return from_scorer(loss, get_scorer(loss), target, None)


def _scorer_name(scorer: Any) -> str:
    made = re.match(r"make_scorer\((\w+)", repr(scorer))
    if not made:
        return function_name(scorer)
    return f"neg_{made[1]}" if "greater_is_better=False" in repr(scorer) else made[1]
