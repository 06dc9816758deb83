"""The conventions of the source tree that no linter checks."""

import ast
from collections import Counter

from project import ROOT


def test_each_class_has_a_name_of_its_own():
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "src").rglob("*.py"))
    nodes = (node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in nodes)
    # The second `Sample` is the released `tensorbake.extend.Sample`.
    assert {name: count for name, count in counts.items() if count > 1} == {"Sample": 2}
