"""What the user must be told about the scored rows, whichever loop scored them."""

from collections.abc import Iterator

import numpy as np

from cpi_engine.arrays import Bools, Floats
from cpi_engine.data import Sample
from cpi_engine.notes import Note, warning
from cpi_engine.text import listing


def other_scale(y: Floats, predicted: Floats) -> Iterator[Note]:
    """Warn of a y that lies far from the predictions, since no record can confirm a held-out y."""
    if len(y) >= 20 and abs(y.mean() - predicted.mean()) > max(predicted.std(), y.std() * (0.5 + 3 / len(y) ** 0.5)):
        yield warning(
            "other_scale",
            f"y averages {y.mean():.3g} on these rows, but the model predicts about {predicted.mean():.3g}. If it was "
            "fitted to a transformed y, such as its logarithm, pass y transformed alike.",
        )


def unscored_classes(sample: Sample, scored: Bools) -> Iterator[Note]:
    """Warn of classes that have hardly any of the `scored` rows."""
    for target, codes in zip(sample.targets, sample.y, strict=False):
        if target.classes is not None:
            weights = (
                np.bincount(codes.astype(int), sample.weight * counted, target.n_outputs) for counted in (1, scored)
            )
            lost = [label for label, total, kept in zip(target.classes, *weights, strict=True) if kept < total / 10]
            if lost:
                yield warning(
                    "unscored_classes",
                    f"Hardly any row of the class {listing(lost)} could be scored, so the loss says nothing about it. "
                    "Weights or balancing can put a rare class in every tree's bag. Score held-out rows, or use "
                    "cpi.explain with cv.",
                )
