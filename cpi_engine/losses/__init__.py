"""How wrong a prediction is. A new family of losses is one file here, and a line in `choice` or `whole_model`."""

from cpi_engine.losses.choice import (
    LOSSES,
    choose_loss,
    choose_model_loss,
    is_for_classes,
    is_for_numbers,
    loss_for_decisions,
    targets_of_loss,
)
from cpi_engine.losses.classification import auc_losses
from cpi_engine.losses.loss import Loss
