"""From the sums of a forest's raw scores to its prediction."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from cpi_engine.arrays import Floats
from cpi_engine.data import Target
from cpi_engine.errors import InvalidModelError
from cpi_engine.text import listing

Link = Literal["identity", "exp", "logistic", "softmax"]


def require_link(link: str, n_scores: int, targets: Sequence[Target]) -> None:
    n_outputs, in_pairs = sum(each.n_outputs for each in targets), all(len(each.classes or ()) == 2 for each in targets)
    allowed = {
        "identity": [n_outputs],
        "exp": [n_outputs],
        "logistic": [n_outputs, len(targets)] if in_pairs else [n_outputs],
        "softmax": [n_outputs] if len(targets) == 1 and targets[0].classes else [],
    }
    if not isinstance(link, str) or link not in allowed:
        raise InvalidModelError(f"link must be None or one of {listing(allowed)}, not {link!r}.")
    if n_scores not in allowed[link]:
        raise InvalidModelError(f"The link {link!r} cannot turn {n_scores} raw scores into these {n_outputs} outputs.")


def apply_link(link: Link | None, raw: Floats, n_outputs: int) -> Floats:
    """From predictions by raw scores to predictions by outputs."""
    from scipy.special import expit, softmax

    if link == "exp":
        return np.exp(raw)
    if link == "softmax":
        return softmax(raw, axis=1)
    if link != "logistic":
        return raw
    share = expit(raw)
    return share if raw.shape[1] == n_outputs else np.stack([1 - share, share], axis=2).reshape(len(raw), -1)
