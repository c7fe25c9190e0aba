"""Lines of R for a user whose file is not enough."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cpi_engine as cpi

ENGINE = "workflows::extract_fit_engine(model)"
GET_SCRIPT = "Save the output of `python -m cpi_adapters.r` as export.R, and run in R:"


def export_line(path: Path, part: str = "model", data: str = "your_data", raw: bool = True) -> str:
    """`part` and `data` are R code for the forest and its rows, where the saved object is `model`."""
    reader = "get(load({})[1])" if path.suffix.lower() in (".rdata", ".rda") else "readRDS({})"
    model = reader.format(json.dumps(path.as_posix(), ensure_ascii=False))
    export = f"""cpi_export({part}, "forest.json", data = {data}{"" if raw else ", raw = FALSE"})"""
    return f'{GET_SCRIPT}\n  source("export.R"); model <- {model}; {export}'


def refit_line(call: str) -> str:
    return f"To get the same forest with its bags, set the same seed in R and run:\n  {call}\n"


@dataclass(frozen=True)
class Preprocessing:
    """Steps that only R can apply, with R code for the forest inside the saved `model` and for its rows."""

    name: str
    forest: str
    rows: str

    @classmethod
    def of_caret(cls, methods: Sequence[str]) -> "Preprocessing":
        name = f"caret's preProcess ({', '.join(methods)})"
        return cls(name, "model$finalModel", "predict(model$preProcess, your_x), y = your_y")

    @classmethod
    def of_recipe(cls, steps: Sequence[str], in_caret: bool) -> "Preprocessing":
        name = f"a recipe ({', '.join(steps)})"
        if in_caret:
            return cls(name, "model$finalModel", "recipes::bake(model$recipe, your_data), y = your_y")
        return cls(
            name, ENGINE, "recipes::bake(workflows::extract_recipe(model), your_data), y = model$pre$mold$outcomes[[1]]"
        )

    def refusal(self, path: Path) -> cpi.UnsupportedModelError:
        return cpi.UnsupportedModelError(
            f"The model in {path} works through {self.name}, which only R can apply. Score the forest inside it, on "
            f"the columns that it sees. {export_line(path, self.forest, self.rows)}"
        )
