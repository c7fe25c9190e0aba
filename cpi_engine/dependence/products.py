"""Products of predictors: ab and a²b. Trees need many steps for such a surface, and leave it rough."""

import numpy as np

from cpi_engine.arrays import Floats

MOST_PRODUCTS = 12


def product_fit(factors: Floats, residuals: Floats, n_training: int) -> Floats:
    """Least squares on products of the factors, which are columns by rows, for all rows.

    Products are added one at a time, while the best explains more of the first `n_training` rows than chance would.
    """
    powers = np.concatenate([factors, factors**2 - 1])
    known, known_powers, wanted = factors[:, :n_training], powers[:, :n_training], residuals[:n_training]
    price = 2 * np.log(len(powers) * len(factors) + 20)
    terms, fit = [np.ones(len(residuals)), *factors], np.zeros(len(residuals))
    for _ in range(min(MOST_PRODUCTS, n_training // 20) if len(factors) else 0):
        left = wanted - fit[:n_training]
        left -= left.mean()
        # A score test that allows the residuals' spread to vary.
        gains = (known_powers @ (known * left).T) ** 2 / (known_powers**2 @ ((known * left) ** 2).T + 1e-12)
        if gains.max() <= price:
            break
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        terms.append(powers[first] * factors[second])
        table = np.array(terms)
        training = table[:, :n_training]
        fit = np.linalg.lstsq(training @ training.T, training @ wanted, rcond=1e-10)[0] @ table
    return fit
