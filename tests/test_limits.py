"""Past a limit the refusal comes before the memory is spent. Within them, extreme forests work."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cpi_engine as cpi
from cpi_engine import limits
from tests.support import ROOT, correlated, grow, reference_case

FOREST = reference_case("airquality").path
DATA = FOREST.with_name("data.csv")
RDS_HEADER, R_LIST = b"X\n\0\0\0\2\0\4\4\0\0\2\3\0", (19).to_bytes(4)
CAPPED = """
import json, resource, sys
from cpi_engine.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for arguments in json.loads(sys.argv[1]):
    sys.argv = ["cpi", "importance", *arguments]
    try:
        main()
    except SystemExit as stop:
        print(stop.code)
"""


def oversized(folder):
    """The name of each file, and a part of the message that it must get."""
    for name in ("huge.json", "huge.csv"):
        with (folder / name).open("wb") as file:
            file.write(b'{"num.trees":')
            file.truncate(3 << 30)
    (folder / "bomb.csv.gz").write_bytes(gzip.compress(b"0,0\n" * (1 << 22)) * 200)
    (folder / "bomb.rds").write_bytes(gzip.compress(RDS_HEADER) + gzip.compress(bytes(1 << 24)) * 200)
    (folder / "nested.rds").write_bytes(RDS_HEADER + (R_LIST + (1).to_bytes(4)) * 10**5)
    (folder / "counts.rds").write_bytes(RDS_HEADER + R_LIST + (2**31 - 1).to_bytes(4))
    (folder / "nested.json").write_text('{"num.trees":' + "[" * 10**6)
    (folder / "nested.ubj").write_bytes(b"{L\0\0\0\0\0\0\0\7learner" + b"[" * 10**6)
    (folder / "counts.ubj").write_bytes(b"{L\0\0\0\0\0\0\0\7learner[$d#L" + (1 << 60).to_bytes(8))
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "u1", "fortran_order": False, "shape": (1 << 40,)}
    )
    for name, claim in (("array.cpi", 0), ("bomb.cpi", 1 << 31), ("bomb.xlsx", 1 << 31)):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("cpi_forest.npy", header.getvalue())
            archive.filelist[0].file_size += claim
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "Ozone"
    book.save(folder / "stray.xlsx")
    model = json.loads(grow("xgboost", *(part.to_numpy() for part in correlated(50)), 2).get_booster().save_raw("json"))
    model["learner"]["learner_model_param"]["num_feature"] = "2000000000"
    (folder / "features.json").write_text(json.dumps(model))
    return {
        **dict.fromkeys(["huge.json", "huge.csv"], "the limit for such a file is 2 GiB"),
        **dict.fromkeys(["bomb.csv.gz", "bomb.rds", "bomb.cpi", "bomb.xlsx"], "expands past"),
        **dict.fromkeys(["nested.json", "nested.rds", "nested.ubj"], "nested far deeper"),
        "counts.ubj": "ends before",
        **dict.fromkeys(["array.cpi", "counts.rds"], "damaged"),
        "stray.xlsx": "stray cell",
        "features.json": "claims 2000000000 features",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap and sparse files")
@pytest.mark.slow
def test_files_past_a_limit_are_refused_within_two_gigabytes(tmp_path):
    messages = oversized(tmp_path)
    runs = [
        (FOREST, tmp_path / name) if ".csv" in name or ".xlsx" in name else (tmp_path / name, DATA) for name in messages
    ]
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, json.dumps(runs, default=str)], capture_output=True, text=True, cwd=ROOT
    )
    assert run.stdout.split() == ["2"] * len(messages), run.stderr
    for message, line in zip(messages.values(), run.stderr.splitlines(), strict=True):
        assert message in line


def test_parquet_is_refused_by_its_cells(tmp_path, monkeypatch, run_cpi):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    pd.DataFrame({"Ozone": np.zeros(10**6)}).to_parquet(tmp_path / "data.parquet")
    assert "expands past" in run_cpi("importance", FOREST, tmp_path / "data.parquet").err


def test_a_saved_forest_opens_however_well_it_packs(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    tree = cpi.Tree(left=[-1], right=[-1], feature=[0], threshold=[0], value=[0], in_bag=np.zeros(10**7, bool))
    cpi.Forest(features=[cpi.Feature()], trees=[tree]).save(tmp_path / "forest.cpi")
    assert cpi.load_forest(tmp_path / "forest.cpi").in_bag.shape == (1, 10**7)


def assert_works(forest, X, y, path):
    """Each leaf predicts its rows' y exactly, so that moving the first feature costs twice the variance."""
    forest.save(path)
    assert cpi.load_forest(path).predict_trees(X).ravel().tolist() == y.tolist()
    scored = y[~forest.in_bag[0]]
    assert cpi.importance(path, X, y, "marginal").values.iloc[0] == pytest.approx(2 * scored.var())
    for method in ("grid", "party", "matched"):
        assert cpi.importance(path, X, y, method).values.iloc[0] > 0
    assert cpi.noising_importance(path, X, y).values.iloc[0] > 0
    assert cpi.structure_importance(path, X, y)["mdi"].iloc[0] == 1


def test_a_tree_5000_levels_deep(tmp_path):
    nodes, y = np.arange(10_001), np.append(np.arange(5001.0), np.arange(0, 5000, 25))
    leaf = (nodes % 2 == 1) | (nodes == 10_000)
    tree = cpi.Tree(
        left=np.where(leaf, -1, nodes + 1), right=np.where(leaf, -1, nodes + 2), feature=0 * nodes,
        threshold=nodes // 2, value=nodes // 2, in_bag=np.arange(len(y)) <= 5000,
    )  # fmt: skip
    forest = cpi.Forest(features=[cpi.Feature()], trees=[tree], record=cpi.Record(leaf_rule="mean"))
    assert_works(forest, y[:, None], y, tmp_path / "deep.cpi")


def test_a_category_with_10000_levels(tmp_path):
    codes, labels = np.arange(20_000) % 10_000, tuple(f"level {code}" for code in range(10_000))
    X = pd.DataFrame({"kind": np.array(labels)[codes], "noise": np.random.default_rng(0).random(len(codes))})
    tree = cpi.Tree(
        left=[1, -1, -1], right=[2, -1, -1], feature=[0, 0, 0], threshold=[0, 0, 0], value=[0, 0, 1],
        left_categories={0: range(0, 10_000, 2)}, in_bag=np.arange(len(codes)) < 10_000,
    )  # fmt: skip
    features = [cpi.Feature(name="kind", categories=labels), cpi.Feature(name="noise")]
    forest = cpi.Forest(features=features, trees=[tree], record=cpi.Record(leaf_rule="mean"))
    assert_works(forest, X, codes % 2.0, tmp_path / "levels.cpi")
