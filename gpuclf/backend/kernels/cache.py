"""Keeping the CPU's compiled kernels on disk. The cache saves time, and never decides a result.

Numba's own cache numbers its files, so two processes can spoil an entry for good, and a file that cannot be read or
written fails the call. Here a file is named by all that its code depends on, appears whole or not at all, and has a
checksum. Whatever cannot be read is compiled again.
"""

import hashlib
import logging
import pickle
import sys
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from gpuclf.backend.kernels import activity


def folders() -> list[Path]:
    """All are read, since an image's may be read-only. A new entry goes into the first that can be written."""
    named = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    own = Path(named, "gpuclf") if named else Path(__file__).with_name("__pycache__") / "compiled"
    return [own, Path(user_cache_dir("gpuclf", appauthor=False))]


def check_writable() -> None:
    """Raise the ``OSError`` of the folder that ``NUMBA_CACHE_DIR`` names, or without it of the last that may serve."""
    *others, last = folders()[: 1 if numba.config.CACHE_DIR else None]  # type: ignore[attr-defined]
    for folder in others:
        with suppress(OSError), _drafts_in(folder):
            return
    _drafts_in(last).cleanup()


def _drafts_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    folder.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=folder)


@cache
def _report_once(folder: Path, reason: str) -> None:
    logging.getLogger("gpuclf").warning("gpuclf: compiled kernels cannot be kept in %s: %s", folder, reason)


class KernelCache(caching.NullCache):
    """The cache of one kernel's dispatcher."""

    def __init__(self, name: str, digest: str) -> None:
        self.name = name
        self.digest = digest  # of the kernel's source

    def _file_name(self, types: Any, context: Any) -> str:
        machine = context.codegen().magic_tuple()
        key = (self.digest, types, machine, sys.version, numba.__version__, llvmlite.__version__)
        return f"{self.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.nbc"

    def load_overload(self, types: Any, context: Any) -> Any:
        name = self._file_name(types, context)
        for folder in folders():
            try:
                stored = zlib.decompress((folder / name).read_bytes())
            except (OSError, zlib.error):
                continue
            return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        return None

    def save_overload(self, types: Any, compiled: Any) -> None:
        name = self._file_name(types, compiled.target_context)
        stored = zlib.compress(serialize.dumps(compiled._reduce()), level=1)
        failures = []
        for folder in folders():
            try:
                with _drafts_in(folder) as drafts:
                    Path(drafts, name).write_bytes(stored)
                    Path(drafts, name).replace(folder / name)
            except OSError as error:
                failures.append((folder, error.strerror))
            else:
                activity.kernels_kept += 1
                return
        _report_once(*failures[0])
