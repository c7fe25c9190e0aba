"""A model that predicts the probability of each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from cpi_engine.arrays import Floats
from cpi_engine.inference.outcomes.response import LeastSquares, Response, Scored, output

# A probability is taken to be at least this share of the rarer side's, so that its logit is finite.
LEAST_SHARE = 0.05
SMALLEST = 1e-6


@dataclass(frozen=True, kw_only=True)
class Logit(Response):
    """Each row's score comes on top of its `offset`."""

    offset: Floats | float = 0.0

    def link(self, predicted: Floats) -> Floats:
        least = LEAST_SHARE * max(min(self.y.mean(), 1 - self.y.mean()), 1 / len(self.y))
        return logit(predicted.clip(least, 1 - least))

    def residual(self, scores: Floats) -> Floats:
        return self.y - expit(scores + self.offset)

    def weight(self, scores: Floats) -> Floats:
        return (expit(scores + self.offset) * expit(-scores - self.offset)).clip(min=SMALLEST)


class Probability(Logit):
    """Without an offset, the model's probabilities can be held against y as they are."""

    def as_least_squares(self, predicted: Floats, half_means: Floats, row_weight: Floats) -> LeastSquares:
        return LeastSquares(self.y, np.ones(len(self.y)), predicted, half_means)


def class_responses(scored: Scored) -> list[Response]:
    """Return one response for each class against the rest. Of two classes, the second says it all."""
    sample = scored.sample
    ys = sample.outcome.by_output
    if sample.offset is not None:
        # The model's link may be another than the logit.
        offset = _logits(sample.offset.of_constant(np.arange(sample.n_rows), ys[1], sample.weight))
        return [Logit(y=ys[1], predicted=lambda shares: _logits(shares[..., 1]), offset=offset - offset.mean())]
    outputs: list[int] = []
    start = 0
    for target in sample.targets:
        outputs += range(start + (target.n_outputs == 2), start + target.n_outputs)
        start += target.n_outputs
    return [Probability(y=ys[index], predicted=output(index), scale=1 / len(sample.targets)) for index in outputs]


def _logits(shares: Floats) -> Floats:
    return logit(shares.clip(SMALLEST, 1 - SMALLEST))
