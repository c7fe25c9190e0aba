"""Products of predictors: ab and a²b. Trees need many steps for such a surface, and leave it rough."""

import numpy as np

from cpi_engine.arrays import Floats

MOST_PRODUCTS = 12
ROWS_IN_CACHE = 512


def product_fit(factors: Floats, residuals: Floats, n_training: int) -> Floats:
    """Least squares on products of the factors, which are columns by rows, for all rows.

    Products are added one at a time, while the best explains more of the first `n_training` rows than chance would.
    """
    known, wanted = factors[:, :n_training], residuals[:n_training]
    price = 2 * np.log(2 * len(factors) ** 2 + 20)
    terms, fit = [np.ones(len(residuals)), *factors], np.zeros(len(residuals))
    for _ in range(min(MOST_PRODUCTS, n_training // 20) if len(factors) else 0):
        left = wanted - fit[:n_training]
        gains = _gains(known, left - left.mean())
        if gains.max() <= price:
            break
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        terms.append(_powers(factors)[first] * factors[second])
        table = np.array(terms)
        training = table[:, :n_training]
        fit = np.linalg.lstsq(training @ training.T, training @ wanted, rcond=1e-10)[0] @ table
    return fit


def _powers(factors: Floats) -> Floats:
    return np.concatenate([factors, factors**2 - 1])


def _gains(factors: Floats, residuals: Floats) -> Floats:
    """Powers by factors: a score test of their product that allows the residuals' spread to vary."""
    scores, variances = np.zeros((2, 2 * len(factors), len(factors)))
    for start in range(0, len(residuals), ROWS_IN_CACHE):
        rows = slice(start, start + ROWS_IN_CACHE)
        powers, weighted = _powers(factors[:, rows]), (factors[:, rows] * residuals[rows]).T
        scores += powers @ weighted
        variances += powers**2 @ weighted**2
    return scores**2 / (variances + 1e-12)
