"""Rules of the layout that import-linter cannot see."""

import ast
from collections import Counter, defaultdict

from tests.support import ROOT

OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}


def test_no_part_reads_the_underscore_members_of_another():
    defined, read = defaultdict(set), defaultdict(set)
    for path in (ROOT / "cpi_engine").rglob("*.py"):
        part = path.relative_to(ROOT / "cpi_engine").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef):
                defined[part].add(node.name)
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.startswith("__"):
                (defined if isinstance(node.ctx, ast.Store) else read)[part].add(node.attr)
    ours = set().union(*defined.values()) - OF_NAMED_TUPLES
    assert {part: foreign for part, names in read.items() if (foreign := (names & ours) - defined[part])} == {}


def test_no_class_name_is_used_twice():
    paths = [path for package in ("cpi_engine", "cpi_adapters") for path in (ROOT / package).rglob("*.py")]
    nodes = (node for path in paths for node in ast.parse(path.read_text("utf-8")).body)
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
