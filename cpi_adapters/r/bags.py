"""ranger's bags for a forest that did not keep them: drawn again from its seed, and confirmed by its record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.evidence import Evidence

# If wrong bags contradict the record in this many places on average, they escape with a chance of about e⁻³⁵.
# That is one in 100,000 for all 2³² seeds together.
FEWEST_CONTRADICTIONS = 35
MOST_CANDIDATES = 20
SUBSAMPLE = 0.632


@dataclass(frozen=True)
class Sampling:
    """What the call says of the draws. `r_seed` went to set.seed just before it."""

    seed: float | None = None
    r_seed: float | None = None
    fraction: float | None = None
    fraction_is_lost: bool = False
    may_be_weighted: bool = False


class _NotReplayed(Exception):
    pass


def with_replayed_bags(
    forest: cpi.Forest,
    fit: Mapping[str, Any],
    training: cpi.Training | None,
    sampling: Sampling,
    seed: int | None,
    fraction: float | None,
) -> cpi.Forest:
    """`seed` and `fraction` are the user's. Without a seed, a failure only leaves the forest without bags."""
    for name, given in (("seed", seed), ("sample_fraction", fraction)):
        if given is not None and not (isinstance(given, Real) and 0 < abs(given) < 2**63):
            raise cpi.CPIError(f"{name} must be the number that ranger was given, other than 0, and not {given!r}.")
    if training is None:
        return forest.replace(bag_advice=f"With the training data, ranger's may be drawn again. {forest.bag_advice}")
    try:
        found, bags = _replayed(Evidence(forest, fit, training), sampling, seed, fraction)
    except _NotReplayed as reason:
        if seed is not None:
            raise cpi.InBagError(f"{reason} {forest.bag_advice}") from None
        return forest.replace(bag_advice=f"{reason} {forest.bag_advice}")
    note = f"The bags were drawn again from ranger's seed {found}, and the forest's own record confirms them."
    trees = [tree.replace(in_bag=bag) for tree, bag in zip(forest.trees, bags, strict=True)]
    return forest.replace(trees=trees, notes=[*forest.notes, note], bag_advice=None)


def _replayed(evidence: Evidence, sampling: Sampling, seed: int | None, fraction: float | None) -> tuple[int, Any]:
    from cpi_adapters.r.seeds import Replay, candidates, seeds_after  # numba, only where it is needed

    if not evidence.may_be_training_data():
        raise _NotReplayed(
            "They cannot be drawn again, since X and y are not the training data in its own order. Leave out any rows "
            "that the fit dropped, as na.omit does."
        )
    if sampling.fraction_is_lost and fraction is None:
        raise _NotReplayed(
            "To draw them again, give the one number that sample.fraction was, as sample_fraction= in load_forest "
            "(--option sample_fraction=0.8). Bags by class cannot be drawn again."
        )
    replace = bool(evidence.fit.get("replace", True))
    n_draws = int(evidence.nodes.shape[1] * (fraction or sampling.fraction or (1 if replace else SUBSAMPLE)))
    if not 0 < n_draws <= evidence.nodes.shape[1]:
        raise _NotReplayed("They cannot be drawn again, since sample.fraction must lie above 0, and at most at 1.")
    guesses = (True, False) if evidence.rule == "vote" else (False,)
    ways = [Replay(evidence, n_draws, replace, on_macos, pure) for pure in guesses for on_macos in (False, True)]
    tried: Iterable[tuple[Replay, int]]
    if seed is not None:
        tried = [(way, int(each)) for way in ways[-2:] for each in way.fitting(np.array([int(seed) % 2**32]))]
    else:
        _require_telling_record(ways[0])
        likely = [] if sampling.r_seed is None else seeds_after(np.array([sampling.r_seed])).tolist()
        likely += [] if sampling.seed is None else [int(sampling.seed) % 2**32]
        searching = not sampling.may_be_weighted
        tried = islice(candidates(ways, np.array(likely, np.int64), searching), MOST_CANDIDATES)
    for way, candidate in tried:
        if not evidence.n_contradictions(bags := way.bags(candidate)):
            if seed is not None:
                _require_telling_record(way)
            return candidate, bags
    failure = "The search found no seed that gives" if seed is None else f"The seed {seed} does not give"
    raise _NotReplayed(
        f"{failure} the bags that the forest's record shows. That needs the training rows in their order, the "
        "sample.fraction (option sample_fraction), and no case.weights. If you know ranger's seed, pass the option "
        "seed."
    )


def _require_telling_record(way: Any) -> None:
    """Trees that part the classes without fault would fit any bags."""
    rng, n_rows = np.random.default_rng(0), way.evidence.nodes.shape[1]
    drawn = (rng.choice(n_rows, way.n_draws, way.replace) for _ in range(way.n_trees))
    other_bags = np.array([np.bincount(rows, minlength=n_rows).astype(np.uint16) for rows in drawn])
    if way.evidence.n_contradictions(other_bags) < FEWEST_CONTRADICTIONS:
        raise _NotReplayed("The forest's record is too slight to tell its own bags from any others.")
