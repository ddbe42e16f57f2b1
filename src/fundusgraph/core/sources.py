"""Fingerprinting the source code of a user's model, without importing that code or torch."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from fundusgraph.core.hashing import short_digest

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_shipped(target: str) -> bool:
    """Whether "module:Class" is one of this package's models."""
    return target.startswith("fundusgraph.models.")


def code_fingerprint(target: str) -> str | None:
    """A checksum of `local_modules` that ignores comments, docstrings and layout.

    None means that the module cannot be found from here.
    """
    code = {name: _normalised(_parse(path)) for name, path in local_modules(target).items()}
    return short_digest(code) if code else None


def local_modules(target: str) -> dict[str, Path]:
    """Find the module of "module:Class" and all that it imports, less installed libraries."""
    first = target.partition(":")[0]
    package = first.partition(".")[0]
    found: dict[str, Path] = {}
    pending = [first] if find_module(first) else []
    while pending:
        module = pending.pop()
        top = module.partition(".")[0]
        if module in found or top in ("", "fundusgraph") or not (path := find_module(module)):
            continue
        # A cluster's environment modules put further site-packages on the path.
        installed = "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))
        if top == package or not installed:
            found[module] = path
            # Importing a module runs its package's __init__.py too.
            pending += [module.rpartition(".")[0], *imports(module, path), *_named_imports(path)]
    return found


def find_module(module: str) -> Path | None:
    """Find a module's source file, looking in the working folder first."""
    top = module.partition(".")[0]
    for root in (Path.cwd(), *map(Path, sys.path), *_editable_root(top)):
        stem = root.joinpath(*module.split("."))
        for path in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
            if path.is_file():
                return path.absolute()
    return None


def imports(module: str, path: Path) -> Iterator[str]:
    """Yield the names in a module's import statements. Some are attributes, and not modules."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(_parse(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else None
            base = ".".join(filter(None, [parent, node.module]))
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _named_imports(path: Path) -> Iterator[str]:
    """Yield the modules that a file imports through `import_module` or `__import__`."""
    for node in ast.walk(_parse(path)):
        match node:
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name


def _editable_root(top: str) -> list[Path]:
    """Find the folder of an editable install, which may be known to an import hook alone."""
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return []
    if not (spec and spec.has_location and spec.origin):
        return []
    return [Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]]


def _parse(path: Path) -> ast.Module:
    source = path.read_bytes()
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # Importing the model reports this, with its line.
        return ast.Module([ast.Expr(ast.Constant(source))], [])


def _normalised(node: object) -> object:
    """Turn a syntax tree into plain values, without docstrings.

    Unlike `ast.dump`, this leaves out empty fields, which new versions of Python add.
    """
    if isinstance(node, list):
        return [_normalised(child) for child in node if not _is_docstring(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _normalised(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    return node


def _is_docstring(node: object) -> bool:
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)
