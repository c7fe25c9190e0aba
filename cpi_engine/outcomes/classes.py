"""A model that predicts the probability of each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from cpi_engine.arrays import Floats
from cpi_engine.outcomes.response import Response, Scored, floored, output

MIN_PROBABILITY = 1e-6


@dataclass(frozen=True, kw_only=True)
class Logit(Response):
    """Each row's score comes on top of its `offset`."""

    offset: Floats | float = 0.0

    def residual(self, scores: Floats) -> Floats:
        return self.y - expit(scores + self.offset)

    def weight(self, scores: Floats) -> Floats:
        return floored(self.step_weight(scores))

    def step_weight(self, scores: Floats) -> Floats:
        return (expit(scores + self.offset) * expit(-scores - self.offset)).clip(min=MIN_PROBABILITY)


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
    return [Logit(y=ys[index], predicted=output(index)) for index in outputs]


def _logits(shares: Floats) -> Floats:
    return logit(shares.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
