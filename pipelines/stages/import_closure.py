"""Find the source files that a stage can execute, by static analysis of import statements."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

# These import every task. A stage depends on its own task only, which is analyzed separately.
_EXCLUDED_MODULES = frozenset({"fusion_core.params", "fusion_core.task_registry"})
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")


class _Import(NamedTuple):
    """`function` is the enclosing method or private function, or "" elsewhere."""

    module: str
    function: str


def find_import_closure(
    module: str, package_directories: Mapping[str, Path], task_type: type | None = None
) -> set[Path]:
    """Return the files of `package_directories` that `module` imports, directly or not.

    Imports inside functions count, and those under `if TYPE_CHECKING` do not. The classes of
    `task_type` are included, but an import in a method or private function of their modules counts
    only if code in the result refers to that function.
    """
    task_classes = task_type.__mro__[:-1] if task_type else ()
    task_modules = {
        Path(inspect.getfile(cls)): cls.__module__
        for cls in task_classes
        if cls.__module__ not in ("abc", "typing")
    }
    closure = _Closure(package_directories, set(task_modules))
    closure.add_modules([module, *task_modules.values()])
    task_imports = [
        entry for path, name in task_modules.items() for entry in _list_imports(path, name)
    ]
    while True:
        file_count = len(closure.visited_paths)
        used_names = _expand_references(closure.list_attribute_names(task_modules), task_modules)
        closure.add_modules(entry.module for entry in task_imports if entry.function in used_names)
        if len(closure.visited_paths) == file_count:
            return closure.visited_paths | closure.package_paths


class _Closure:
    def __init__(self, package_directories: Mapping[str, Path], visited_paths: set[Path]) -> None:
        self.package_directories = package_directories
        self.visited_paths = visited_paths
        # The `__init__` files of parent packages. Their lazy re-exports are not followed.
        self.package_paths: set[Path] = set()
        self.visited_modules = set(_EXCLUDED_MODULES)

    def add_modules(self, modules: Iterable[str]) -> None:
        for module in modules:
            if module in self.visited_modules:
                continue
            self.visited_modules.add(module)
            if (path := self._find_source(module)) is None:
                continue
            parts = module.split(".")
            parents = (".".join(parts[:length]) for length in range(1, len(parts)))
            self.package_paths.update(filter(None, map(self._find_source, parents)))
            if path not in self.visited_paths:
                self.visited_paths.add(path)
                self.add_modules(entry.module for entry in _list_imports(path, module))

    def list_attribute_names(self, excluded_paths: Iterable[Path]) -> set[str]:
        paths = self.visited_paths.difference(excluded_paths)
        return set().union(*(_find_attributes(path.read_bytes()) for path in paths))

    def _find_source(self, module: str) -> Path | None:
        package, *parts = module.split(".")
        if package not in self.package_directories:
            return None
        base_path = self.package_directories[package].joinpath(*parts)
        candidates = (base_path.with_suffix(".py"), base_path / "__init__.py")
        return next((path for path in candidates if path.is_file()), None)


def _expand_references(names: set[str], paths: Iterable[Path]) -> set[str]:
    """Add the names that are reachable from `names` through the functions in the files `paths`."""
    references = [pair for path in paths for pair in _parse_references(path.read_bytes())]
    names = names | {""}
    while new_names := {name for function, name in references if function in names} - names:
        names |= new_names
    return names


@lru_cache(maxsize=64)
def _parse_references(source: bytes) -> frozenset[tuple[str, str]]:
    """Return each name that `source` refers to, paired with its enclosing function."""

    def visit_node(node: ast.AST, function: str) -> Iterator[tuple[str, str]]:
        if isinstance(node, ast.Name | ast.Attribute):
            yield function, node.id if isinstance(node, ast.Name) else node.attr
        for child in ast.iter_child_nodes(node):
            yield from visit_node(child, function or _get_function_name(child, node))

    return frozenset(visit_node(ast.parse(source), ""))


def _get_function_name(node: ast.AST, parent: ast.AST) -> str:
    """Return the name of a function that can only be called by that name, and otherwise ""."""
    if not isinstance(node, ast.FunctionDef) or node.name.startswith("__"):
        return ""
    is_private = node.name.startswith("_") and not node.decorator_list
    return node.name if is_private or isinstance(parent, ast.ClassDef) else ""


def _list_imports(path: Path, module: str) -> tuple[_Import, ...]:
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return _parse_imports(path.read_bytes(), package)


@lru_cache(maxsize=1024)
def _find_attributes(source: bytes) -> frozenset[str]:
    return frozenset(re.findall(r"\.(\w+)", source.decode(errors="replace")))


@lru_cache(maxsize=1024)
def _parse_imports(source: bytes, package: str) -> tuple[_Import, ...]:
    return tuple(_walk_statements(ast.parse(source), package, ""))


def _walk_statements(node: ast.AST, package: str, function: str) -> Iterator[_Import]:
    match node:
        case ast.Import(names=aliases):
            yield from (_Import(alias.name, function) for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if package or not level:
            base_name = resolve_name("." * level + (module or ""), package)
            yield _Import(base_name, function)
            yield from (_Import(f"{base_name}.{alias.name}", function) for alias in aliases)
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=statements):
            for statement in statements:
                yield from _walk_statements(statement, package, function)
        case _:
            for field in _BLOCK_FIELDS:
                for child in getattr(node, field, ()):
                    name = function or _get_function_name(child, node)
                    yield from _walk_statements(child, package, name)
