"""How wrong a prediction is. A new family of losses is one file here, and a line in `choice` or `whole_model`."""

from cpi_engine.losses.auc import auc_losses
from cpi_engine.losses.choice import LOSSES, choose_loss, loss_for_decisions
from cpi_engine.losses.loss import Loss
from cpi_engine.losses.whole_model import choose_model_loss, is_for_numbers, targets_of_loss
