"""Does one model predict worse than another?"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cpi_engine.inference import Baseline, loss_difference

COLUMNS = ["loss", "difference", "ci_low", "ci_high", "p_value"]


def paired_losses(names: Sequence[str], baselines: Mapping[str, Baseline], alpha: float) -> pd.DataFrame:
    """Hold each model's loss against the first's, row by row. What cannot be had is NaN."""
    table = pd.DataFrame(np.nan, pd.Index(names, name="model"), COLUMNS)
    first = baselines.get(names[0])
    for name, baseline in baselines.items():
        table.loc[name, "loss"] = baseline.mean_loss
        if first is not None and (baseline.loss.name, baseline.loss.settings) == (first.loss.name, first.loss.settings):
            gap = loss_difference(baseline, first)
            table.loc[name, COLUMNS[1:]] = (
                gap.estimate,
                gap.quantile(alpha / 2),
                gap.quantile(1 - alpha / 2),
                gap.p_value,
            )
    return table
