"""Losses by name, for single trees."""

from collections.abc import Sequence

from cpi_engine.data import Target
from cpi_engine.errors import CPIError
from cpi_engine.keywords import LossChoice
from cpi_engine.losses.auc import AUC
from cpi_engine.losses.classification import Brier, ErrorRate, LogLoss, UserClassLoss
from cpi_engine.losses.loss import ONLY_EXPLAIN, Loss, function_name
from cpi_engine.losses.metric import is_scorer
from cpi_engine.losses.regression import Distance, UserNumberLoss
from cpi_engine.losses.survival import IntegratedBrier
from cpi_engine.text import unknown_choice

# The first of each is the default.
LOSSES: dict[str, tuple[Loss, ...]] = {
    "regression": (Distance("squared_error", squared=True), Distance("absolute_error", squared=False)),
    "classification": (ErrorRate(), Brier(), LogLoss(), AUC()),
    "survival": (IntegratedBrier(),),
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


def loss_for_decisions(targets: Sequence[Target]) -> str | None:
    """The error rate is too coarse to compare or select by, and some libraries' trees cannot give it."""
    return None if targets[0].classes is None else "brier"
