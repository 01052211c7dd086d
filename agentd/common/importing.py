"""Imports what the user named on the command line. Names from clients or stored files never come here."""

import importlib
import importlib.machinery
import importlib.util
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from agentd_client import InvalidInput


def import_callable(name: str) -> Callable[..., Any]:
    """`name` is module:attribute or file.py:attribute."""
    source, _, attribute = name.rpartition(":")
    if not callable(found := getattr(import_source(source), attribute, None)):
        raise InvalidInput(f"{source} defines no function or class {attribute!r}")
    return found


def import_source(name: str) -> ModuleType:
    """A module, or file.py."""
    return _import_file(Path(name).expanduser().resolve()) if name.endswith(".py") else import_module(name)


def import_module(name: str) -> ModuleType:
    """As `python -m` would, this also looks in the current folder."""
    _search("")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InvalidInput(f"there is no module {name}; install it, or give a file as FILE.py:NAME") from None


@cache
def _import_file(path: Path) -> ModuleType:
    """The file may import its neighbours as a script does, or relatively as part of a package."""
    if not path.is_file():
        raise InvalidInput(f"there is no file {path}")
    root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    _search(str(root), str(path.parent), "")
    packages = list(path.parent.relative_to(root).parts)
    if not (packages and _is_found_in(root, packages[0])):
        packages.insert(0, _package_for(root))
    package = importlib.import_module(".".join(packages))
    name = f"{package.__name__}.{path.stem.replace('.', '_')}"
    if path.stem == "__init__" or name in sys.modules:
        return sys.modules.get(name, package)
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_found_in(root: Path, package: str) -> bool:
    """Whether the name means this package, and not an installed one."""
    spec = importlib.util.find_spec(package)
    return bool(spec and spec.origin and Path(spec.origin).resolve().parent == root / package)


def _package_for(folder: Path) -> str:
    """Makes any folder a package, under a name that hides no other."""
    spec = importlib.machinery.ModuleSpec(f"_folder_{zlib.crc32(bytes(folder)):08x}", None)
    spec.submodule_search_locations = [str(folder)]
    sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    return spec.name


def _search(*folders: str) -> None:
    sys.path.extend(folder for folder in dict.fromkeys(folders) if folder not in sys.path)
