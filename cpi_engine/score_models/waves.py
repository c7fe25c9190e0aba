"""A curve with many turns in one predictor, such as a daily cycle. Terms and trees would leave much of it."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from cpi_engine.arrays import Floats
from cpi_engine.data import is_two_valued

MOST_COSINES = 32
# Terms and trees follow a curve well if this many cosines carry most of it. Both numbers are empirical.
FEW_COSINES = 6
MOST_FITTED_ROWS = 3000


def fitted_wave(normal_scores: Floats, target: Floats, design_effect: float) -> Floats | None:
    """Fit cosines on the first `len(target)` rows and predict all rows. Return None if a plain curve would do."""
    n_train = min(len(target), MOST_FITTED_ROWS)
    if n_train < 4 * MOST_COSINES or is_two_valued(normal_scores[:n_train]):
        return None
    # Ranks alone would squeeze the turns in the tails, and normal scores alone those of an even spread.
    angles = (np.pi / 2 * (ndtr(normal_scores) + (normal_scores / 6 + 0.5).clip(0, 1))).astype(np.float32)
    frequencies = np.arange(MOST_COSINES + 1, dtype=np.float32)[:, None]
    known = np.cos(frequencies * angles[:n_train]).astype(np.float64)
    factor = np.linalg.cholesky(known @ known.T + 1e-3 * n_train * np.eye(len(known)))
    along = solve_triangular(factor, known @ target[:n_train], lower=True)
    explained = np.cumsum(along**2)
    # Each cosine must explain four times what chance would.
    left = max(target[:n_train] @ target[:n_train] - explained[-1], 0) / (n_train - len(known))
    net = explained - 4 * design_effect * left * np.arange(len(known))
    n_kept = int(net.argmax()) + 1
    if net.max() - net[: FEW_COSINES + 1].max() <= max(explained[FEW_COSINES], 10 * design_effect * left):
        return None
    coefficients = solve_triangular(factor[:n_kept, :n_kept].T, along[:n_kept])
    return coefficients @ np.cos(frequencies[:n_kept] * angles)
