import gc
import importlib.util
import sys

import numba
import numpy as np
import pytest

from gpuclf.backend.kernels import cache

KERNEL = """
from gpuclf.backend import kernel
from {home} import value

@kernel
def fill(item, /, out):
    out[item] = value(item)
"""
HELPER = """
from gpuclf.backend import helper

OFFSET = {offset}

@helper
def value(item):
    return item * {factor} + OFFSET
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would, over a helper in another file."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "cache", tmp_path / "user"])

    def load(factor, offset, home="scratch_helpers", after_import=lambda: None):
        (tmp_path / "scratch_kernels.py").write_text(KERNEL.format(home=home))
        (tmp_path / f"{home}.py").write_text(HELPER.format(factor=factor, offset=offset))
        for name in (home, "scratch_kernels"):
            spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(sys.modules, name, module)
            spec.loader.exec_module(module)
        after_import()
        out = np.zeros(3, np.int64)
        module.fill[3](out)
        return out.tolist(), sum(module.fill.variants[()].on_cpu.stats.cache_hits.values())

    return load


def test_the_cache_is_used_until_a_helper_or_its_constant_changes(load):
    assert load(factor=2, offset=0) == ([0, 2, 4], 0)
    assert load(factor=2, offset=0) == ([0, 2, 4], 1)
    assert load(factor=10, offset=0) == ([0, 10, 20], 0)
    assert load(factor=10, offset=-5) == ([-5, 5, 15], 0)


def test_a_file_that_changes_after_its_import_changes_nothing(load, tmp_path):
    def upgrade():
        (tmp_path / "scratch_helpers.py").write_text(HELPER.format(factor=1000, offset=0))

    assert load(factor=2, offset=0, after_import=upgrade) == ([0, 2, 4], 0)


def test_a_helper_that_has_moved_is_compiled_again(load, monkeypatch):
    """An entry imports its helpers' modules when it is loaded."""
    load(factor=2, offset=0)
    monkeypatch.delitem(sys.modules, "scratch_helpers")
    assert load(factor=2, offset=0, home="moved_helpers") == ([0, 2, 4], 0)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:500], lambda data: data[:900] + bytes(8) + data[908:]]
)
def test_a_damaged_entry_is_compiled_again_and_replaced(load, tmp_path, damage):
    load(factor=2, offset=0)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert load(factor=2, offset=0) == ([0, 2, 4], 0)
    assert load(factor=2, offset=0) == ([0, 2, 4], 1)


def test_the_second_folder_serves_where_the_first_cannot_be_written(load, tmp_path, caplog):
    (tmp_path / "cache").touch()  # a file in a folder's place stops even root from writing there
    assert load(factor=2, offset=0) == ([0, 2, 4], 0)
    assert load(factor=2, offset=0) == ([0, 2, 4], 1)
    assert caplog.text == ""


def test_kernels_run_where_nothing_can_be_written(load, tmp_path, caplog):
    (tmp_path / "cache").touch()
    (tmp_path / "user").touch()
    assert load(factor=2, offset=0) == ([0, 2, 4], 0)
    assert "compiled kernels cannot be kept" in caplog.text


def test_the_folder_follows_numba_s_setting_wherever_the_package_is(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert cache.folders()[0] == tmp_path / "gpuclf"


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_compiling_leaves_the_garbage_collector_as_it_was(load, switch, request):
    request.addfinalizer(gc.enable)
    switch()
    load(factor=2, offset=0)
    assert gc.isenabled() == (switch is gc.enable)
