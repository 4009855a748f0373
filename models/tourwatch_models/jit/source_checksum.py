"""A checksum of a module's source and of all the project source that it imports.

Numba invalidates a cached function only when its own file changes, but compiles in functions and constants from other
files too.
"""

import ast
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

_PROJECT_PREFIX = "tourwatch"  # of top-level package names


@cache
def compute_source_checksum(module_name: str) -> int:
    """Return a CRC-32 over an imported module and its transitive imports within the project. Imports nothing."""
    module = sys.modules[module_name]
    checksums: dict[Path, int] = {}
    pending = [(Path(str(module.__file__)), module.__package__ or "")]
    while pending:
        path, package = pending.pop()
        if path not in checksums:
            checksums[path], dependencies = _scan_source(path, package)
            pending += dependencies
    return zlib.crc32(repr(sorted(checksums.values())).encode())


@cache
def _scan_source(path: Path, package: str) -> tuple[int, list[tuple[Path, str]]]:
    """Return the file's CRC-32, and the path and package of each project module that it imports."""
    source = path.read_bytes()
    names = _find_imported_names(ast.parse(source, path).body, package)
    return zlib.crc32(source), list(filter(None, map(_locate_module, names)))


def _find_imported_names(statements: Iterable[ast.AST], package: str) -> Iterator[str]:
    """Yield every absolute name that may be an imported module. Skips expressions, which are most of the tree."""
    for node in statements:
        if isinstance(node, ast.Import):
            for alias in node.names:  # ``import a.b`` also makes the attributes of ``a`` accessible
                yield from accumulate(alias.name.split("."), "{}.{}".format)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
        else:
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                yield from _find_imported_names(getattr(node, field, ()), package)


@cache
def _locate_module(name: str) -> tuple[Path, str] | None:
    """Return a project module's path and package, or None for any other name."""
    root, *parts = name.split(".")
    spec = find_spec(root) if root.startswith(_PROJECT_PREFIX) else None  # a dotted name would import its parents
    if spec is None or spec.origin is None:
        return None
    origin = Path(spec.origin)
    stem = (origin.parent if spec.submodule_search_locations else origin.with_suffix("")).joinpath(*parts)
    candidates = (stem / "__init__.py", name), (stem.with_suffix(".py"), name.rpartition(".")[0])
    return next(((path, package) for path, package in candidates if path.is_file()), None)
