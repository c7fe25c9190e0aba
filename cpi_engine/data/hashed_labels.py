"""Labels that a model knows only by their hashes."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpi_engine.arrays import Floats
from cpi_engine.data.city_hash import city_hash
from cpi_engine.data.labels import meaning
from cpi_engine.errors import DataMismatchError


def label_hash(text: str) -> int:
    return city_hash(text.encode()) % 2**32


def hashed_codes(column: Any, hashes: Sequence[int], where: str) -> Floats:
    """Return each label's position among the hashes. All other labels share the next code, and a missing one is NaN."""
    codes, labels = pd.factorize(pd.Series(column, copy=False))
    texts = [_as_text(label) for label in labels.tolist()]
    for given, known in known_spellings(set(texts), hashes).items():
        raise DataMismatchError(
            f"{where} holds {given!r}, which the model never saw, but it knows {known!r}. Spell the labels as they "
            "were in training."
        )
    position = {each: code for code, each in enumerate(hashes)}
    return np.array([*(position.get(label_hash(text), len(hashes)) for text in texts), np.nan])[codes]


def known_spellings(texts: Collection[str], hashes: Sequence[int]) -> dict[str, str]:
    """Map each text that the model knows only in another spelling to that one, unless the texts hold it too."""
    known = set(hashes)
    return {
        text: other
        for text in sorted(texts)
        if known and label_hash(text) not in known
        for other in _other_spellings(text)
        if other not in texts and label_hash(other) in known
    }


def _other_spellings(text: str) -> Iterator[str]:
    word = text.strip()
    yield from dict.fromkeys([f" {word}", word.upper(), word.title(), word.capitalize(), word.lower(), word])
    if isinstance(number := meaning(word), float):
        yield _as_text(number)


def _as_text(label: Any) -> str:
    if isinstance(label, bytes):
        return label.decode()
    is_whole = isinstance(label, int | np.integer | np.bool_) or (isinstance(label, float) and label.is_integer())
    return str(int(label)) if is_whole else str(label)
