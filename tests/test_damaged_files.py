"""Damaged files give one of our errors or a usable model, and nothing else. CPI_FUZZ_ROUNDS makes the search longer."""

import io
import json
import lzma
import os
import random
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import cpi_engine as cpi
from tests.adapters.oracles import boost, mixed_frame, save
from tests.support import FROM_R, SAMPLES, exported_case, grow, reference_case, saved_case

ROUNDS = int(os.environ.get("CPI_FUZZ_ROUNDS", 40))
JUNK = [
    None,
    True,
    -1,
    0,
    1,
    2,
    0.5,
    10**6,
    2**31,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "NA",
    "2000000000",
    [],
    {},
    [[1]],
]


def damage_json(content, rng):
    """Replace, drop or repeat one part."""
    parent, key = None, None
    part = content = json.loads(content)
    while isinstance(part, dict | list) and part and (parent is None or rng.random() < 0.9):
        parent, key = part, rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
        part = parent[key]
    if (roll := rng.random()) < 0.2:
        del parent[key]
    elif roll < 0.3 and isinstance(parent, list):
        parent.append(part)
    else:
        parent[key] = rng.choice(JUNK)
    return json.dumps(content, separators=(",", ":")).encode()


def damage_text(content, rng):
    lines = content.split(b"\n")
    line = rng.choice([at for at, text in enumerate(lines) if re.search(rb"[=:]", text)][: rng.choice([10, 90, 999])])
    word = rng.choice(list(re.finditer(rb"[^ =:\][]+", lines[line])))
    lines[line] = lines[line][: word.start()] + str(rng.choice(JUNK)).encode() + lines[line][word.end() :]
    return b"\n".join(lines)


def damage_archive(content, rng):
    arrays = dict(np.load(io.BytesIO(content)))
    name = rng.choice([*arrays, *["cpi_forest"] * len(arrays)])
    if name == "cpi_forest":
        arrays[name] = np.frombuffer(damage_json(arrays[name].tobytes(), rng), np.uint8)
    elif rng.random() < 0.3:
        arrays[name] = rng.choice([arrays[name][:-1], arrays[name].astype(str), arrays[name][None], np.array(1)])
    else:
        arrays[name] = arrays[name].astype(float)
        arrays[name].flat[rng.randrange(arrays[name].size)] = rng.choice([-2, -1, 0, 1, 3, 0.5, 2**31, np.nan, np.inf])
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def damage_bytes(content, rng):
    at = rng.randrange(len(content))
    return content[:at] + bytes([rng.randrange(256)]) + content[at + rng.randrange(3) :]


def sample(name, folder):
    """A valid file's content, the way to damage it, and its training data."""
    if name.endswith(".rds"):  # unpacked, or the checksum would catch all
        path, X, y = saved_case(name.removesuffix(".rds"))
        return lzma.decompress(path.read_bytes()), damage_bytes, X, y
    if name.startswith("ranger"):
        path, X, y, _ = reference_case(name.removeprefix("ranger "))
        return path.read_bytes(), damage_json, X, y
    if name == "boosted.v2.cpi":
        X, signal = mixed_frame(120)
        return (SAMPLES / name).read_bytes(), damage_archive, X, pd.qcut(signal, 3, labels=False)
    if name.endswith(".cpi"):
        return (SAMPLES / name).read_bytes(), damage_archive, *reference_case(name.partition(".")[0])[1:3]
    if not name.startswith(("xgboost", "lightgbm")):
        return (FROM_R / name / "forest.json").read_bytes(), damage_json, *exported_case(FROM_R / name)[1:]
    (X, y), (backend, ending, n_classes, *boosted) = mixed_frame(120), name.split()
    y = pd.qcut(y, int(n_classes), labels=False) if int(n_classes) else y
    path = save(boost(backend, X, y, 2) if boosted else grow(backend, X, y, 2, 3), folder / f"valid.{ending}")
    return path.read_bytes(), {"json": damage_json, "txt": damage_text, "ubj": damage_bytes}[ending], X, y


MODELS = [
    *("ranger factors_partition", "ranger iris", "ranger probability", "ranger survival"),
    *("randomForest_classes", "cforest_numbers", "cforest_survival", "factors_partition.v1.cpi", "survival.v1.cpi"),
    *("xgboost json 0", "xgboost json 3", "xgboost ubj 2", "lightgbm txt 0", "lightgbm txt 3"),
    *("xgboost json 0 boosted", "xgboost json 3 boosted", "xgboost ubj 2 boosted"),
    *("lightgbm txt 2 boosted", "lightgbm txt 3 boosted", "boosted.v2.cpi", "survival.v2.cpi"),
    *("ranger.rds", "ranger_votes.rds", "randomForest.rds", "randomForest_classes.rds", "caret.rds", "workflow.rds"),
]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_a_damaged_model_is_refused_or_works(name, tmp_path):
    (content, damage, X, y), path = sample(name, tmp_path), tmp_path / "model"
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        path.write_bytes((damage if seed % 8 else damage_bytes)(content, rng))
        with warnings.catch_warnings(action="ignore"):
            try:
                forest = cpi.load_forest(path, X, y) if seed % 2 else cpi.load_forest(path)
                assert forest.predict(X).shape == (len(X), forest.n_outputs), seed
                result = cpi.importance(forest, X, y, rng.choice(["grid", "marginal", "party", "matched"]))
            except cpi.CPIError:
                continue
            assert np.isfinite(result.values).all() and repr(result), seed
            if forest.transform is None:
                forest.save(tmp_path / "saved.cpi")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_is_cut_short_is_invalid(name, tmp_path):
    content, path = sample(name, tmp_path)[0], tmp_path / "model"
    for size in (0, 3, 40, len(content) // 3, len(content) * 9 // 10, len(content) - 5):
        path.write_bytes(content[:size])
        with pytest.raises(cpi.InvalidModelError):
            cpi.load_forest(path)


def test_a_damaged_result_is_refused_or_works(tmp_path):
    content, path = (SAMPLES / "result_with_rows.v1.json").read_bytes(), tmp_path / "result.json"
    for seed in range(5 * ROUNDS):
        path.write_bytes((damage_json if seed % 8 else damage_bytes)(content, random.Random(seed)))
        try:
            result = cpi.load_result(path)
        except cpi.InvalidModelError:
            continue
        assert result._repr_html_() and len(result.conditioning) == len(result.values), seed
        with warnings.catch_warnings(action="ignore"):
            assert result.per_row is None or len(result.inference()) == len(result.values), seed


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"\x89PNG\r\n", b"[]", b'{"format": "cpi-result"}', b"PK\3\4"])
def test_another_kind_of_file_is_invalid(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(cpi.InvalidModelError):
        cpi.load_forest(tmp_path / "model.json")


@pytest.mark.parametrize(("child", "message"), [(10**6, "outside"), (1, "one parent"), (-3, "outside")])
def test_a_bad_child_is_named(tmp_path, child, message):
    fit = json.loads(reference_case("iris").path.read_text())
    fit["forest"]["child.nodeIDs"][0][1][0] = child
    (tmp_path / "forest.json").write_text(json.dumps(fit))
    with pytest.raises(cpi.InvalidModelError, match=message):
        cpi.load_forest(tmp_path / "forest.json")
