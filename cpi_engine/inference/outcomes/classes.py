"""A model that predicts the probability of each class."""

from scipy.special import expit, logit

from cpi_engine.arrays import Floats
from cpi_engine.data import Sample
from cpi_engine.inference.outcomes.response import Response

# A probability is taken to be at least this share of the rarer side's, so that its logit is finite.
LEAST_SHARE = 0.05


class Probability(Response):
    def link(self, predicted: Floats) -> Floats:
        least = LEAST_SHARE * max(min(self.y.mean(), 1 - self.y.mean()), 1 / len(self.y))
        return logit(predicted.clip(least, 1 - least))

    def residual(self, y: Floats, score: Floats) -> Floats:
        return y - expit(score)

    def weight(self, score: Floats) -> Floats:
        return (expit(score) * expit(-score)).clip(min=1e-6)


def class_responses(sample: Sample) -> list[Response]:
    """Return one response for each class against the rest. Of two classes, the second says it all."""
    outputs: list[int] = []
    start = 0
    for target in sample.targets:
        outputs += range(start + (target.n_outputs == 2), start + target.n_outputs)
        start += target.n_outputs
    return [Probability(output, sample.outcome.by_output[output], 1 / len(sample.targets)) for output in outputs]
