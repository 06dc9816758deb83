"""The manual's generated tables are current, and hold every command and config key."""

import re
import runpy
from types import SimpleNamespace

import pytest
from project import ROOT

reference = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/write_reference.py")))
PAGES = {path.stem: path.read_text() for path in sorted((ROOT / "docs").rglob("*.md"))}
INTERNAL = {"Target": {"format_keys", "list_functions", "routes"}}
# Small mappings such as `{height, width}`, which the key that takes them spells out.
SPELLED_OUT = {"Box", "Exact", "Margins", "Partner", "Size", "Strides", "Window"}


@pytest.mark.parametrize("name", PAGES)
def test_page_is_current(name):
    assert reference.filled(PAGES[name]) == PAGES[name], "run tools/write_reference.py"


def test_every_key_is_described_once():
    shown = re.findall(r"<!-- keys: (\w+) -->", "".join(PAGES.values()))
    for name, model in reference.config_classes().items():
        keys = set(model.__annotations__).intersection(model.__struct_fields__)
        if keys and name not in SPELLED_OUT:
            assert set(reference.meanings(model)) == keys - INTERNAL.get(name, set()), name
            assert shown.count(name) == 1, name


def test_a_table_has_values_defaults_and_meanings():
    table = reference.filled("<!-- keys: Decode -->\n<!-- end -->")
    assert "| `exif` | `apply`, `ignore` | Required | Whether to turn the image upright." in table
    assert "| `color` | `bgr`, `gray`, `index`, `rgb` | `rgb` |" in table
