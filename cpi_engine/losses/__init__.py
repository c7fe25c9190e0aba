"""How wrong a prediction is. A new family of losses is one file here, and a line in `choice`."""

from cpi_engine.losses.choice import (
    LOSSES,
    LossChoice,
    choose_loss,
    choose_model_loss,
    is_for_numbers,
    loss_for_decisions,
)
from cpi_engine.losses.loss import Loss
