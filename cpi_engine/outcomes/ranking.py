"""A model that orders the rows of each query. The test is that of a regression within the queries."""

import numpy as np

from cpi_engine.arrays import Floats, Ints
from cpi_engine.outcomes.numbers import Mean
from cpi_engine.outcomes.response import Response, Scored, normal_scores


def ranking_responses(scored: Scored) -> list[Response]:
    assert scored.clusters is not None
    y = _centred(scored.sample.y[0], scored.clusters, scored.sample.weight)
    normal = normal_scores(scored.predictions[:, 0])
    return [Mean(y=y, predicted=lambda scores: normal(scores[..., 0]), queries=scored.clusters)]


def _centred(values: Floats, queries: Ints, weight: Floats) -> Floats:
    return values - (np.bincount(queries, weight * values) / np.bincount(queries, weight).clip(min=1e-300))[queries]
