"""Read a config file and its `_base_` files as mmcv 1.x and mmengine do, without either.

A config is a Python program, and is run as one.
"""

import ast
import importlib.util
import os
import re
import traceback
from pathlib import Path
from typing import Any

from tensorbake.errors import UserError
from tensorbake.support.text import read_text

BASE = "_base_"
# Marks a `data_preprocessor` whose other keys are in a config of a package that is not installed.
INHERITS = "_inherits_"
_DELETE = "_delete_"
_BASE_REFERENCE = re.compile(r"\{\{\s*_base_\.([\w.]+)\s*\}\}")
_ENVIRONMENT_REFERENCE = re.compile(r"""\{\{['"]?\s*\$(\w+)\s*:\s*(\S*?)\s*['"]?\}\}""")
_PLACEHOLDER = "<_base_>."


class _Inherited(dict[str, Any]):
    """What a 1.x config sees as `_base_`: keys are attributes, and `update` is recursive."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"the base configs have no `{key}`")
        return self[key]

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, _adopt(value))

    __setattr__ = __setitem__

    def copy(self) -> "_Inherited":
        return _Inherited(self)

    def update(self, *others: Any, **keys: Any) -> None:
        for key, value in dict(*others, **keys).items():
            if isinstance(self.get(key), dict) and isinstance(value, dict):
                self[key].update(value)
            else:
                self[key] = value

    def merge(self, other: dict[str, Any]) -> None:
        super().update(_rebuild(_merge(other, self), _Inherited))


def read_config(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The config's variables, merged over its bases'. `children` are the files that inherit it."""
    path = Path(os.path.abspath(path))
    if path in children:
        raise UserError(f"{path} is its own `_base_`, by way of {children[-1]}")
    if children and not path.exists():
        raise UserError(f"{children[-1]}: its `_base_` {path} does not exist")
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise UserError(f"{path} is not an MMOCR config: expected a .py, .json or .yaml file")
    text = _fill_in_templates(read_text(path), path)
    try:
        evaluate = _run_python if path.suffix == ".py" else _load_data
        own, inherited = evaluate(text, path, (*children, path))
        merged = _merge(_rebuild(own, dict, inherited), _rebuild(inherited, dict, inherited))
    except UserError:
        raise
    except (Exception, SystemExit) as error:  # whatever the config's own code raises
        raise UserError(_describe(error, path)) from None
    return merged


def _fill_in_templates(text: str, path: Path) -> str:
    names = {
        # The folder's name lands inside a string literal, which a quote in it would end.
        "fileDirname": re.sub(r"""["'\\]""", lambda m: f"\\u{ord(m[0]):04x}", str(path.parent)),
        "fileBasename": path.name,
        "fileBasenameNoExtension": path.stem,
        "fileExtname": path.suffix,
    }

    def from_environment(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], found[2])):
            raise UserError(f"{path} needs the environment variable {found[1]}")
        return value

    text = _BASE_REFERENCE.sub(rf'"{_PLACEHOLDER}\1"', text)
    text = _ENVIRONMENT_REFERENCE.sub(from_environment, text)
    return re.sub(rf"\{{\{{\s*({'|'.join(names)})\s*\}}\}}", lambda found: names[found[1]], text)


def _run_python(
    text: str, path: Path, children: tuple[Path, ...]
) -> tuple[dict[str, Any], _Inherited]:
    def run(statements: list[ast.stmt], variables: dict[str, Any]) -> dict[str, Any]:
        exec(compile(ast.Module(statements, []), str(path), "exec"), variables)
        return variables

    statements = ast.parse(text, str(path)).body
    names = []
    for index, statement in enumerate(statements):
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == BASE:
            try:
                names = ast.literal_eval(statement.value)
            except ValueError:  # MMOCR 0.x lets earlier statements compute `_base_`.
                names = run(statements[: index + 1], {})[BASE]
            del statements[index]
            break
    inherited = _read_bases(names, path, children)
    variables = run(statements, {BASE: inherited, "__file__": str(path)})
    own = {k: v for k, v in variables.items() if k != BASE and not k.startswith("__")}
    return {
        k: v for k, v in own.items() if not callable(v) and not isinstance(v, type(os))
    }, inherited


def _load_data(
    text: str, path: Path, children: tuple[Path, ...]
) -> tuple[dict[str, Any], _Inherited]:
    import json

    import yaml

    own = json.loads(text) if path.suffix == ".json" else yaml.safe_load(text)
    if not isinstance(own, dict):
        raise UserError(f"{path} is not an MMOCR config: expected a mapping")
    return own, _read_bases(own.pop(BASE, []), path, children)


def _read_bases(names: str | list[str], path: Path, children: tuple[Path, ...]) -> _Inherited:
    inherited: dict[str, Any] = {}
    for name in [names] if isinstance(names, str) else names:
        if "::" in name:
            base = _read_packaged(name, children)
        else:
            base = read_config(path.parent / name, children)
        if repeated := inherited.keys() & base.keys():
            raise UserError(f"{path}: two of its `_base_` files set {', '.join(sorted(repeated))}")
        inherited |= base
    rebuilt: _Inherited = _rebuild(inherited, _Inherited)
    return rebuilt


def _read_packaged(name: str, children: tuple[Path, ...]) -> dict[str, Any]:
    package, _, relative = name.partition("::")
    if package != "mmocr" and relative.startswith("_base_/models/"):
        # Only the model's preprocessor matters, and the job can look that up.
        return {"model": {"data_preprocessor": {INHERITS: name}}}
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise UserError(
            f"{children[-1]}: its `_base_` {name} is in a package that is not installed here. "
            "Name that file by its path instead."
        )
    return read_config(Path(spec.submodule_search_locations[0], ".mim/configs", relative), children)


def _merge(child: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in child.items():
        if isinstance(value, dict):
            under = {} if value.get(_DELETE) else base.get(key, {})
            if not isinstance(under, dict):
                raise TypeError(f"`{key}` is not a dict in the base; add `{_DELETE}=True`")
            merged[key] = _merge(value, under)
        elif key != _DELETE:
            merged[key] = value
    return merged


def _rebuild(value: Any, mapping: type[dict[str, Any]], bases: _Inherited | None = None) -> Any:
    """A deep copy with dicts of one type, and with each `{{_base_.name}}` taken from `bases`."""
    if isinstance(value, dict):
        return mapping({key: _rebuild(item, mapping, bases) for key, item in value.items()})
    if type(value) in (list, tuple):
        return type(value)(_rebuild(item, mapping, bases) for item in value)
    if bases is not None and isinstance(value, str) and value.startswith(_PLACEHOLDER):
        found: Any = bases
        for key in value.removeprefix(_PLACEHOLDER).split("."):
            if not isinstance(found, dict) or key not in found:
                raise LookupError(f"the base configs have no `{key}`")
            found = found[key]
        return _rebuild(found, mapping)
    return value


def _adopt(value: Any) -> Any:
    """Plain dicts and lists are copied on assignment, while inherited dicts stay shared."""
    if type(value) is dict:
        return _Inherited({key: _adopt(item) for key, item in value.items()})
    return type(value)(map(_adopt, value)) if type(value) in (list, tuple) else value


def _describe(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError):
        return f"{path}, line {error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else path
    if isinstance(error, ImportError):
        return f"{where}: {error}. Configs are read outside MMOCR's environment."
    return f"{where}: {type(error).__name__}: {error}"
