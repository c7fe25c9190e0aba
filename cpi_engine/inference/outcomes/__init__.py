"""What each kind of outcome supplies to the tests. A new kind is one file here, and a line in `RESPONSES`."""

from cpi_engine.data import Sample
from cpi_engine.inference.outcomes.classes import class_responses
from cpi_engine.inference.outcomes.numbers import number_responses
from cpi_engine.inference.outcomes.response import Response

RESPONSES = {"regression": number_responses, "classification": class_responses}


def responses_of(sample: Sample) -> list[Response]:
    """Return what the tests look at. It is nothing for an outcome that has no test."""
    make = RESPONSES.get(sample.targets[0].task)
    return make(sample) if make else []
