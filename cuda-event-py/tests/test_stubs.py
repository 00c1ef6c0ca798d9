"""Editors show the docstrings in the stub, so that is where the native names have them."""

import ast
from collections.abc import Iterator
from pathlib import Path

import cuda_event


def undocumented(parent: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[str]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            if not ast.get_docstring(node):
                yield prefix + node.name
            if isinstance(node, ast.ClassDef):
                yield from undocumented(node, f"{prefix}{node.name}.")


def test_every_public_name_has_a_docstring() -> None:
    package = Path(cuda_event.__file__).parent
    missing = list(undocumented(ast.parse((package / "_native.pyi").read_bytes())))
    for source in package.glob("*.py"):
        names = undocumented(ast.parse(source.read_bytes()))
        missing += [name for name in names if name.partition(".")[0] in cuda_event.__all__]
    assert missing == []
