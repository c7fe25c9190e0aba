"""What each kind of outcome supplies to the tests. A new kind is one file here, and a line in `RESPONSES`."""

from cpi_engine.data import Sample
from cpi_engine.outcomes.classes import class_responses
from cpi_engine.outcomes.numbers import number_responses
from cpi_engine.outcomes.quantiles import quantile_responses
from cpi_engine.outcomes.ranking import ranking_responses
from cpi_engine.outcomes.rates import rate_responses
from cpi_engine.outcomes.response import Response, Scored
from cpi_engine.outcomes.survival import survival_responses

RESPONSES = {
    "regression": number_responses,
    "classification": class_responses,
    "rate": rate_responses,
    "quantile": quantile_responses,
    "survival": survival_responses,
    "ranking": ranking_responses,
}


def outcome_of(sample: Sample) -> str:
    target = sample.targets[0]
    if target.quantile:
        return "quantile"
    is_rate = sample.offset is not None and sample.offset.link == "exp" and sample.y.min() >= 0 and sample.y.any()
    return "rate" if is_rate else target.task


def responses_of(scored: Scored) -> list[Response]:
    return RESPONSES[outcome_of(scored.sample)](scored)
