"""The package's imports are those that docs/architecture.md allows."""

import ast
import re
import sys
from collections import Counter
from graphlib import TopologicalSorter

from tests.support import ROOT

PACKAGE = ROOT / "recbias_cli"
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    """Also inside functions."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {member if member in TREES else node.module for member in members}
    return found


IMPORTS = {module: imported_by(module) & TREES.keys() - {"recbias_cli"} for module in TREES}


def allowed_by_the_page():
    """For each folder and top-level module, those that it may import."""
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## What may import what")[1].split("##")[0]
    allowed = {}
    for row in re.findall(r"(?m)^\| `.*", section):
        layer, below = (re.findall(r"`(\w+)`", cell) for cell in row.split("|")[1:3])
        allowed |= dict.fromkeys(layer, set(layer).union(*(allowed[name] for name in below)))
    return allowed


def layer_of(module):
    return module.split(".")[1]


def test_the_page_names_every_folder_and_top_level_module():
    assert set(allowed_by_the_page()) == {layer_of(module) for module in TREES if module != "recbias_cli"}


def test_imports_point_one_way():
    allowed = allowed_by_the_page()
    assert not IMPORTS["recbias_cli"]
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert pairs
    assert [(module, other) for module, other in pairs if layer_of(other) not in allowed[layer_of(module)]] == []


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter(IMPORTS).prepare()  # its error names the circle


def test_serving_needs_only_numpy():
    packages = {name.partition(".")[0] for name in imported_by("recbias_cli.serving")}
    assert packages - sys.stdlib_module_names == {"numpy"}


def test_a_class_name_means_one_thing():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Fix"]  # the API's extends that of serving
