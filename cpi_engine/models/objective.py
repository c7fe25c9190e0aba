"""What a model was fitted to predict, as far as its library records it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cpi_engine.arrays import Floats, Ints
from cpi_engine.data import Shift, Target
from cpi_engine.pickles import public


@public
@dataclass(frozen=True, kw_only=True)
class Objective:
    """What a plugin knows of a model beyond its trees. The model need not be fitted.

    Attributes
    ----------
    targets
        One for each output, if these are quantiles or scores. Means and classes need none.
    predict
        A function of X, if the model's own `predict` does not give what the targets and the link describe.
    link
        How an offset enters, as for a `Forest`. For any other link, a function of the predictions and the offsets.
    start
        The raw score that the library drops when it is given an offset.
    has_offset
        Whether it was fitted with an offset or exposure, or None if it may have been and does not record that.
    has_exposure_and_offset
        Whether it was fitted with both, so that one alone does not give its prediction.
    offset_keyword
        The keyword under which `fit` takes an offset.
    starts_at_offset
        Whether the fit starts at the offset and nears y's level only step by step, as boosting does. Copies then get
        that level as part of their offset, so that the unit of an exposure plays no part.
    query_keywords
        A ranker's keywords for `fit`, from the rising numbers of the rows' queries.
    column_keywords
        Keywords that its `fit` was given and that list columns, each with their positions. Copies get them too.
    survival_y
        The y for `fit`, from the times and whether each event was seen. By default it is a structured array.
    tweedie_power
        The power of its Tweedie loss.

    Examples
    --------
    >>> import cpi_engine as cpi
    >>> cpi.Objective(targets=(cpi.Target(quantile=0.9),), link="identity").has_offset
    False
    """

    targets: tuple[Target, ...] = ()
    predict: Callable[[Any], Any] | None = None
    link: Literal["identity", "exp", "logistic"] | Shift | None = None
    start: float = 0.0
    has_offset: bool | None = False
    has_exposure_and_offset: bool = False
    offset_keyword: str | None = None
    starts_at_offset: bool = False
    query_keywords: Callable[[Ints], Mapping[str, Any]] | None = None
    column_keywords: Mapping[str, Sequence[int]] = field(default_factory=dict)
    survival_y: Callable[[Floats, Floats], Any] | None = None
    tweedie_power: float | None = None
