"""Losses by name."""

import re
from collections.abc import Sequence
from typing import Any

from cpi_engine.data import Target
from cpi_engine.errors import CPIError
from cpi_engine.losses.auc import AUC
from cpi_engine.losses.classification import Brier, ErrorRate, LogLoss, UserClassLoss
from cpi_engine.losses.loss import ONLY_EXPLAIN, Loss, UserLoss, function_name
from cpi_engine.losses.metric import from_function, from_scorer, is_scorer
from cpi_engine.losses.regression import Distance, UserNumberLoss
from cpi_engine.losses.survival import IntegratedBrier
from cpi_engine.text import unknown_choice

LossChoice = str | UserLoss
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


def choose_model_loss(loss: LossChoice | None, targets: Sequence[Target], X: Any = None) -> Loss:
    """Choose the loss of a whole model, which scikit-learn's scorers and metrics can judge too. A scorer may read X."""
    target, loss = targets[0], loss or loss_for_decisions(targets)
    named = [each.name for each in LOSSES[target.task]]
    ours = SAME_AS_OURS.get(loss) if isinstance(loss, str) else None
    if ours in named and (target.n_outputs <= 2 or ours not in ("auc", "brier")):
        loss = ours
    if loss is None or loss in named or target.times is not None:
        return choose_loss(loss, targets)
    metric: Loss | None
    if callable(loss):
        metric = from_scorer(_scorer_name(loss), loss, target, X) if is_scorer(loss) else from_function(loss, target)
    else:
        from sklearn.metrics import get_scorer, get_scorer_names

        if loss in (each.name for losses in LOSSES.values() for each in losses):
            raise unknown_choice(f"{target.task} loss", loss, named)
        if loss not in get_scorer_names():
            raise unknown_choice("loss", loss, [*named, *get_scorer_names()])
        metric = from_scorer(loss, get_scorer(loss), target, None)
    if metric and len(targets) > 1 and target.classes is not None:
        raise CPIError('A scorer or metric is for one set of classes. For several, use loss="brier" or "error_rate".')
    return metric or choose_loss(loss, targets)


def is_for_numbers(loss: LossChoice | None) -> bool:
    """Whether its name settles that the model predicts numbers, and not classes."""
    name = loss if isinstance(loss, str) else function_name(loss)
    return name.endswith(("squared_error", "absolute_error")) or name in ("r2", "r2_score")


def _scorer_name(scorer: Any) -> str:
    made = re.match(r"make_scorer\((\w+)", repr(scorer))
    if not made:
        return function_name(scorer)
    return f"neg_{made[1]}" if "greater_is_better=False" in repr(scorer) else made[1]


def loss_for_decisions(targets: Sequence[Target]) -> str | None:
    """The error rate is too coarse to compare or select by, and some libraries' trees cannot give it."""
    return None if targets[0].classes is None else "brier"
