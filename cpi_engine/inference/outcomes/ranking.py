"""A model that orders the rows of each query. The test is that of a regression within the queries."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.inference.outcomes.numbers import Mean
from cpi_engine.inference.outcomes.response import LeastSquares, Response, Scored, output


class Relevance(Mean):
    """y is centred within each query."""

    def as_least_squares(self, predicted: Floats, half_means: Floats, row_weight: Floats) -> LeastSquares:
        assert self.queries is not None
        numbers = np.array([_centred(scores, self.queries, row_weight) for scores in (predicted, *half_means)])
        return Response.as_least_squares(self, numbers[0], numbers[1:], row_weight)


def ranking_responses(scored: Scored) -> list[Response]:
    assert scored.clusters is not None
    y = _centred(scored.sample.y[0], scored.clusters, scored.sample.weight)
    return [Relevance(y=y, predicted=output(0), queries=scored.clusters)]


def _centred(values: Floats, queries: Ints, weight: Floats) -> Floats:
    return values - (np.bincount(queries, weight * values) / np.bincount(queries, weight).clip(min=1e-300))[queries]
