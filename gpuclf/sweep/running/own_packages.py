"""Sending the user's own code to a worker process, so that it means there what it means here.

Their classes and functions go by value, with the globals that they use. A notebook's have no module to import. Those
of a module may have changed since it was imported, on the disk or in memory, so a worker must not import it.
"""

import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def find_own_packages() -> list[str]:
    """The loaded top-level modules that are plain Python throughout, and neither installed nor gpuclf."""
    loaded = {name: module for name, module in sys.modules.copy().items() if isinstance(module, ModuleType)}
    files = {name: Path(file) for name, module in loaded.items() if (file := vars(module).get("__file__"))}
    own = {name.partition(".")[0] for name in files} - {"gpuclf", "__main__"}
    own -= {name.partition(".")[0] for name, file in files.items() if file.suffix != ".py" or _is_installed(file)}
    # Some are loaded as Python starts, so a worker has them too.
    own -= {"sitecustomize", "usercustomize"}
    own = {name for name in own if name in loaded and loaded[name].__name__ == name}
    if places := {files[name].parents[hasattr(loaded[name], "__path__")] for name in own.intersection(files)}:
        own -= _recorded_in(places)
    return list(own)


def _recorded_in(folders: set[Path]) -> set[str]:
    """The top-level modules that an installer has put in these folders, as ``pip install --target`` does."""
    found = metadata.distributions(path=list(map(str, folders)))
    lines = (line for distribution in found for line in (distribution.read_text("RECORD") or "").splitlines())
    return {line.partition(",")[0].partition("/")[0].removesuffix(".py") for line in lines}


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or file.is_relative_to(_STANDARD_LIBRARY)


def pickle_by_value(value: Any, packages: list[str]) -> bytes:
    """A pickle that holds what it needs of these packages, and of the running script."""
    modules = [sys.modules[name] for name in set(packages) - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def refuse_imports_of(packages: list[str]) -> None:
    """In a worker. Some code reaches its module by name, as a function under ``lru_cache`` does."""
    if imported := sorted(name for name in packages if name in sys.modules):
        raise ImportError(f"A worker had to import {imported[0]} afresh, which may differ from the one in memory.")
