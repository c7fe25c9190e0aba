"""A model that predicts the probability of each class."""

from cpi_engine.data import Sample
from cpi_engine.inference.outcomes.response import Response


def class_responses(sample: Sample) -> list[Response]:
    """Return one response for each class. Of two classes, the second says it all."""
    outputs: list[int] = []
    start = 0
    for target in sample.targets:
        outputs += range(start + (target.n_outputs == 2), start + target.n_outputs)
        start += target.n_outputs
    return [Response(output, sample.outcome.by_output[output], 1 / len(sample.targets)) for output in outputs]
