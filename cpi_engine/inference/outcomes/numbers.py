"""A model that predicts the mean of one number or of several."""

from cpi_engine.data import Sample
from cpi_engine.inference.outcomes.response import Response


def number_responses(sample: Sample) -> list[Response]:
    """Return one response for each target. They count alike, whatever their units."""
    variances = sample.y.var(axis=1) + 1e-300
    scales = variances.mean() / variances / len(variances)
    return [Response(output, y, scale) for output, (y, scale) in enumerate(zip(sample.y, scales, strict=True))]
