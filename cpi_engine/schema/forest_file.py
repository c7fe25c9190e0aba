"""The forest file: a NumPy .npz archive of a JSON header and the trees' arrays laid end to end."""

import dataclasses
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cpi_engine.data import Feature, Target
from cpi_engine.errors import CPIError, InvalidModelError
from cpi_engine.files import PathLike, replacing
from cpi_engine.limits import room_to_expand
from cpi_engine.schema.record import Record
from cpi_engine.schema.tree import Tree

FORMAT_VERSION = 3
HEADER = "cpi_forest"
TREE_ARRAYS = (
    "left", "right", "feature", "threshold", "value", "missing_left", "in_bag", "row_count", "weight", "node_ids",
    "raw_value",
)  # fmt: skip
RECORD_ARRAYS = ("fit_weight", "oob_prediction")
PLAIN_FIELDS = ("leaves", "bag_advice", "notes", "adapter")
SINCE_FORMAT_2 = ("link", "base_score", "prediction_note")
FORMAT_1_NOTE = (
    "The forest file has format 1, which does not say how the library combines its trees, so their mean is taken. "
    "Convert the model again to be sure of its own prediction."
)


def write_forest(forest: Mapping[str, Any], path: PathLike) -> None:
    """`forest` holds the arguments of a `Forest`."""
    trees: Sequence[Tree] = forest["trees"]
    if forest["transform"] is not None:
        raise CPIError(
            "This forest includes a pipeline's steps, which only a pickle can hold. Keep the pipeline's own "
            "file, or save its last step and pass transformed data."
        )
    record = dict(vars(forest["record"]))
    arrays = {name: array for name in RECORD_ARRAYS if (array := record.pop(name)) is not None}
    shapes: list[dict[str, Any]] = [{} for _ in trees]
    for name in TREE_ARRAYS:
        parts = {index: part for index, tree in enumerate(trees) if (part := getattr(tree, name)) is not None}
        for index, part in parts.items():
            shapes[index][name] = part.shape
        if parts:
            arrays[name] = np.concatenate([part.ravel() for part in parts.values()])
    header = {
        "format_version": FORMAT_VERSION,
        "features": [dataclasses.asdict(feature) for feature in forest["features"]],
        "targets": [dataclasses.asdict(target) for target in forest["targets"]],
        "record": record,
        "trees": [
            {
                "shapes": shape,
                "outputs": tree.outputs,
                "raw_outputs": tree.raw_outputs,
                "left_categories": {node: codes.tolist() for node, codes in tree.left_categories.items()},
            }
            for tree, shape in zip(trees, shapes, strict=True)
        ],
        **{name: forest[name] for name in PLAIN_FIELDS},
        **{name: np.asarray(forest[name]).tolist() for name in SINCE_FORMAT_2},
    }
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)
        # With a margin for the arrays' headers. A file that packs too well to be opened again is left unpacked.
        if sum(array.nbytes + 1024 for array in arrays.values()) > room_to_expand(file.tell()):
            file.seek(0)
            file.truncate()
            np.savez(file, **arrays)


def is_forest_file(path: Path) -> bool:
    """Also true of one that was cut short, so that it is reported as damaged."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return f"{HEADER}.npy" in archive.namelist()
    return path.suffix.lower() == ".cpi"


def read_forest(path: Path) -> dict[str, Any]:
    """The arguments of the `Forest` in the file."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        header = json.loads(archive[HEADER].tobytes())
        if header["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InvalidModelError(
                f"{path} has forest format {header['format_version']!r}, and this release reads formats "
                f"up to {FORMAT_VERSION}. Upgrade cpi-engine."
            )
        arrays: dict[str, Any] = dict(archive)
    trees, offsets = [], dict.fromkeys(TREE_ARRAYS, 0)
    for entry in header["trees"]:
        fields = {}
        for name, shape in entry["shapes"].items():
            start, offsets[name] = offsets[name], offsets[name] + int(np.prod(shape))
            fields[name] = arrays[name][start : offsets[name]].reshape(shape)
        sets = {int(node): codes for node, codes in entry["left_categories"].items()}
        trees.append(
            Tree(**fields, outputs=entry["outputs"], raw_outputs=entry.get("raw_outputs"), left_categories=sets)
        )
    if header["format_version"] == 1:
        header |= {"link": None, "base_score": None, "prediction_note": FORMAT_1_NOTE}
    return {
        "features": [Feature(**fields) for fields in header["features"]],
        "targets": [Target(**fields) for fields in header["targets"]],
        "trees": trees,
        "record": Record(**header["record"] | {name: arrays.get(name) for name in RECORD_ARRAYS}),
        **{name: header[name] for name in (*PLAIN_FIELDS, *SINCE_FORMAT_2)},
    }
