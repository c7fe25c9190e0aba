"""The adapter for R's own files."""

from pathlib import Path
from typing import Any

import numpy as np

import cpi_engine as cpi
from cpi_adapters.r.advice import export_line, refit_line
from cpi_adapters.r.bags import Sampling, with_replayed_bags
from cpi_adapters.r.contrast_ties import with_ties_settled
from cpi_adapters.r.exported import random_forest
from cpi_adapters.r.expressions import CONSTANTS
from cpi_adapters.r.formula import NotReproduced, levels_by_name
from cpi_adapters.r.quantiles import QuantileLeaves, QuantilePredictor
from cpi_adapters.r.ranger import Levels, categories_of, ranger_forest
from cpi_adapters.r.saved import SavedForest, as_frame, forests_in
from cpi_adapters.r.saved_random_forest import as_export
from cpi_adapters.r.serialization import is_r_file, read_r_file
from cpi_adapters.r.values import RValue
from cpi_adapters.r.wrapped import as_the_user_fitted_it

UNREPLAYABLE = ("case.weights", "inbag")
RANGER_FIELDS_UNREAD = ("call", "survival", "random.node.values", "random.node.values.oob")


class SavedAdapter:
    """R's ranger and randomForest in .rds and .RData files, also inside caret, tidymodels and mlr3"""

    name = "rds"

    def accepts(self, model: Any) -> bool:
        return is_r_file(model)

    def load(
        self,
        model: Path,
        training: cpi.Training | None,
        forest: str | int | None = None,
        levels: Levels | None = None,
        seed: int | None = None,
        sample_fraction: float | None = None,
        in_bag: Any = None,
    ) -> cpi.Forest:
        """`forest` names one of several in the file. The other options are those of the adapter for ranger."""
        saved = _chosen(model, read_r_file(model), forest)
        fit = _ranger_fields(saved)
        made = _forest(model, saved, fit, training, levels)
        if fit is None and seed is not None:
            raise cpi.InBagError(f"randomForest's bags do not follow from a seed. {refit_line(saved.refit)}")
        if made.trees[0].in_bag is not None:
            return made
        made = made.replace(bag_advice=refit_line(saved.refit))
        if fit is None or in_bag is not None:
            return made
        return with_replayed_bags(made, fit, training, _sampling(saved), seed, sample_fraction)

    def native_predict(
        self, model: Path, X: Any, forest: str | int | None = None, levels: Levels | None = None
    ) -> np.ndarray | None:
        """Predict as a model does whose response is a quantile. Any other model could be asked only in R."""
        return _predict_quantile(model, X, forest=forest, levels=levels)


def _read(path: Path, forest: str | int | None, levels: Levels | None) -> tuple[cpi.Forest, QuantileLeaves | None]:
    saved = _chosen(path, read_r_file(path), forest)
    return _forest(path, saved, _ranger_fields(saved), None, levels), _quantile(saved)


_predict_quantile = QuantilePredictor(_read)


def _ranger_fields(saved: SavedForest) -> dict[str, Any] | None:
    if not saved.fit.inherits("ranger"):
        return None
    return {name: part.plain() for name, part in saved.fit.parts() if name and name not in RANGER_FIELDS_UNREAD}


def _forest(
    path: Path, saved: SavedForest, fit: dict[str, Any] | None, training: cpi.Training | None, levels: Levels | None
) -> cpi.Forest:
    """Return the forest with only the bags that the file holds. `fit` has ranger's fields, if it is ranger's."""
    if saved.preprocessing:
        raise saved.preprocessing.refusal(path)
    known = {**(levels_by_name(saved.formula) if saved.formula else {}), **(levels or {})}
    if fit is None:
        forest = random_forest(as_export(saved.fit, {**categories_of(training), **known}), training)
        _require_labels(path, forest, saved, training)
    else:
        forest = ranger_forest(path, fit, training, known)
    forest = _by_raw_columns(path, forest, saved, training)
    return quantile.noted_in(forest) if (quantile := _quantile(saved)) else forest


def _quantile(saved: SavedForest) -> QuantileLeaves | None:
    node_values = saved.fit["random.node.values"] or saved.fit["valuesNodes"]
    return None if saved.quantile is None else QuantileLeaves(saved.quantile, node_values.numbers())


def _chosen(path: Path, content: RValue, wanted: str | int | None) -> SavedForest:
    found = dict(forests_in(content))
    if not found:
        kinds = content.attribute("class").texts() or [
            kind for part in content.members() for kind in part.attribute("class").texts()[:1]
        ]
        if any(kind in ("cforest", "RandomForest") for kind in kinds):
            raise cpi.UnsupportedModelError(f"{path} holds a cforest, whose files only R reads. {export_line(path)}")
        raise cpi.UnsupportedModelError(
            f"{path} holds no fitted forest of ranger or randomForest, but {', '.join(kinds[:5]) or 'plain data'}. "
            "Save the fitted forest, or its model from caret, parsnip, workflows or mlr3, without a pipeline around it."
        )
    if wanted is None and len(found) == 1:
        return next(iter(found.values()))
    if str(wanted) not in found:
        raise cpi.CPIError(
            f"{path} holds the forests {', '.join(map(repr, found))}. Choose one with forest= in load_forest "
            f"(--option forest={next(iter(found))})."
            if any(found)
            else f"{path} holds one forest, which has no name. Leave out the option forest."
        )
    return found[str(wanted)]


def _require_labels(path: Path, forest: cpi.Forest, saved: SavedForest, training: cpi.Training | None) -> None:
    labelled = saved.formula["labelled"] if saved.formula else ()
    if lost := [each.name for each in forest.features if each.name in labelled and not each.is_categorical]:
        raise (cpi.DataMismatchError if training else cpi.InBagError)(
            f"randomForest keeps no labels for text or ordered factors, here {lost}. Give them in R's order, as "
            f"""levels= in load_forest (--option 'levels={{"{lost[0]}": [...]}}'). Or export it with its data. """
            + export_line(path)
        )


def _by_raw_columns(path: Path, forest: cpi.Forest, saved: SavedForest, training: cpi.Training | None) -> cpi.Forest:
    try:
        formula = saved.formula and _with_constants_hidden(saved.formula, training)
        forest = as_the_user_fitted_it(forest, formula, saved.target, bool(saved.fit["xNames"]))
        if forest.transform is None:
            return forest
        return with_ties_settled(forest, as_frame(saved.rows) if saved.rows else training and training.X)
    except NotReproduced as error:
        raise cpi.UnsupportedModelError(
            f"The formula of the model in {path} makes {error}, which only R can compute. "
            f"{export_line(path, raw=False)}"
        ) from error


def _with_constants_hidden(formula: dict[str, Any], training: cpi.Training | None) -> dict[str, Any]:
    """Add a column such as pi, which hides R's constant. Not every model lists its columns."""
    given = getattr(training and training.X, "columns", ())
    names = [*formula["columns"], *(name for name in CONSTANTS if name in given)]
    return formula | {"columns": {name: formula["columns"].get(name, []) for name in names}}


def _sampling(saved: SavedForest) -> Sampling:
    fraction, seed = saved.arguments.get("sample.fraction"), saved.arguments.get("seed")
    return Sampling(
        seed=seed.number() if seed else None,
        r_seed=saved.r_seed,
        fraction=fraction.number() if fraction else None,
        fraction_is_lost=bool(fraction) and fraction is not None and fraction.number() is None,
        may_be_weighted=any(saved.arguments.get(name) for name in UNREPLAYABLE),
    )
