"""Who may give a row its value. A new method is one file here, and a line in `choice`."""

from cpi_engine.sampling.choice import choose_method
from cpi_engine.sampling.donors import ConditionalDonors, Neighbourhoods
from cpi_engine.sampling.grid import COLLAPSE_ADVICE, Grid, GridMethod
from cpi_engine.sampling.marginal import Marginal
from cpi_engine.sampling.matched import Matched
from cpi_engine.sampling.method import (
    Method,
    Permutations,
    PreparedMethod,
    Sampler,
    ScoredTree,
    Transitions,
    prepare_method,
)
from cpi_engine.sampling.noising import Noising
