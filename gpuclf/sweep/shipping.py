"""Sending a study to other processes, so that it means there what it means here."""

import pickle
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import cloudpickle

from gpuclf.backend import resolve_device
from gpuclf.sweep.study import Study
from gpuclf.sweep.worker import Worker

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def pack_study(study: Study) -> bytes:
    """The user's own classes and functions go by value, with the globals that they use.

    A notebook's have no module to import. Those of a module may have been changed since it was imported, on the
    disk or in memory, so importing it again could give other rows.
    """
    known = cloudpickle.list_registry_pickle_by_value()
    own = [module for module in _own_packages() if module.__name__ not in known]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(study)
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _own_packages() -> list[ModuleType]:
    """The loaded top-level modules that are plain Python throughout, and neither installed nor gpuclf."""
    loaded = {name: module for name, module in sys.modules.copy().items() if isinstance(module, ModuleType)}
    files = {name: Path(file) for name, module in loaded.items() if (file := vars(module).get("__file__"))}
    own = {name.partition(".")[0] for name in files} - {"gpuclf"}
    own -= {name.partition(".")[0] for name, file in files.items() if file.suffix != ".py" or _is_installed(file)}
    return [loaded[name] for name in own if name in loaded and loaded[name].__name__ == name]


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or file.is_relative_to(_STANDARD_LIBRARY)


@lru_cache(maxsize=2)
def worker_for(study: bytes, device: str) -> Worker:
    """In the other process: the worker for a packed study, which keeps what it has learnt between jobs."""
    return Worker(pickle.loads(study), resolve_device(device))
