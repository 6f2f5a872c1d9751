"""Sending a study to a worker process, so that it means there what it means here.

The user's own classes and functions go by value, with the globals that they use. A notebook's have no module to import.
Those of a module may have changed since it was imported, on the disk or in memory, so a worker must not import it.
"""

import sys
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import cloudpickle
import sklearn

from gpuclf.backend import override, settings

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# A filter for any other library's warnings would make every worker import that library.
_ALWAYS_LOADED = {"builtins", "numpy", "scipy", "pandas", "sklearn"}


class Surroundings(NamedTuple):
    """The caller's state that can change what a fit does or prints."""

    settings: dict[str, Any]
    config: dict[str, Any]
    filters: list[Any]

    @classmethod
    def here(cls) -> Self:
        filters = [rule for rule in warnings.filters if rule[2].__module__.partition(".")[0] in _ALWAYS_LOADED]
        return cls(asdict(settings.current()), sklearn.get_config(), filters)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with override(**self.settings), sklearn.config_context(**self.config), warnings.catch_warnings():
            warnings.filters = list(self.filters)
            yield


def own_packages() -> list[str]:
    """The loaded top-level modules that are plain Python throughout, and neither installed nor gpuclf."""
    loaded = {name: module for name, module in sys.modules.copy().items() if isinstance(module, ModuleType)}
    files = {name: Path(file) for name, module in loaded.items() if (file := vars(module).get("__file__"))}
    own = {name.partition(".")[0] for name in files} - {"gpuclf", "__main__"}
    own -= {name.partition(".")[0] for name, file in files.items() if file.suffix != ".py" or _is_installed(file)}
    # Some are loaded as Python starts, so a worker has them too.
    own -= {"sitecustomize", "usercustomize"}
    return [name for name in own if name in loaded and loaded[name].__name__ == name]


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or file.is_relative_to(_STANDARD_LIBRARY)


def pack(value: Any, packages: list[str]) -> bytes:
    """A pickle that holds what it needs of these packages."""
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
