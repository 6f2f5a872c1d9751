import errno
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gpuclf
from gpuclf import warming
from gpuclf.cli import app

STUDY = """\
replicates = 2
[data]
flag = "Norway"
n = 60
n_test = 100
[models."[bold]knn"]
class = "KNeighborsClassifier"
n_neighbors = [1, 5]
"""


@pytest.fixture(autouse=True)
def study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(STUDY)


def gpuclf_says(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_sweep_ends_with_its_table_and_a_report_under_runs(device):
    result = gpuclf_says("sweep", "mine.toml", "--replicates", "3", "--device", device)
    results = gpuclf.load_sweep("runs/mine")
    assert (result.exit_code, len(results)) == (0, 3)
    assert result.stdout.endswith(f"{results}\n")
    assert "\n[bold]knn " in result.stdout
    assert "[bold]knn" in Path("runs/mine/report.html").read_text(encoding="utf-8")


def test_a_report_can_be_left_for_later():
    assert gpuclf_says("sweep", "mine.toml", "--out", "a b", "--no-report").exit_code == 0
    assert not Path("a b/report.html").exists()
    assert gpuclf_says("report", "a b").exit_code == 0
    assert Path("a b/report.html").exists()
    assert gpuclf_says("report", "elsewhere").exit_code == 2


def test_a_dry_run_prints_the_size_of_a_bundled_study():
    Path("reference").mkdir()
    result = gpuclf_says("sweep", "reference", "--dry-run", "--replicates", "500")
    assert result.exit_code == 0
    assert all(text in result.stdout for text in ("6,000 (12 cells", "1,902,000", " MB"))
    assert not Path("runs").exists()


def test_a_mistake_exits_with_status_2_before_any_work():
    Path("mine.toml").write_text(STUDY.replace("n_neighbors", "n_neighbours"))
    result = gpuclf_says("sweep", "mine.toml")
    assert result.exit_code == 2
    assert result.stderr.endswith(
        "knn.n_neighbours: KNeighborsClassifier has no such parameter. Did you mean 'n_neighbors'?\n"
    )
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("trouble", "status", "cause"),
    [(OSError(errno.ENOSPC, "No space left on device"), 1, "No space left"), (KeyboardInterrupt(), 130, "Interrupted")],
)
def test_a_run_that_is_cut_short_says_how_to_go_on(monkeypatch, trouble, status, cause):
    def fail(descriptor):
        raise trouble

    monkeypatch.setattr(os, "fsync", fail)
    result = gpuclf_says("sweep", "mine.toml")
    assert result.exit_code == status
    assert cause in result.stderr
    assert "the same command resumes" in result.stderr


def test_info_shows_versions_and_tries_a_kernel(device):
    lines = dict(line.split(maxsplit=1) for line in gpuclf_says("info").stdout.splitlines())
    assert lines["gpuclf"] == gpuclf.__version__
    assert lines[device].endswith("a kernel runs")
    assert "cuda" in lines


def output_and_imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gpuclf", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(gpuclf.__file__).parents[1])
    return done.stdout, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_a_sweep_of_flags_imports_none_of_scikit_learn_s_slow_parts(tmp_path):
    output, imported = output_and_imports("sweep", tmp_path / "mine.toml", "--out", tmp_path / "run", "--device", "cpu")
    assert "report.html" in output
    assert "sklearn.base" in imported
    assert not imported & {"sklearn.metrics.pairwise", "sklearn.preprocessing._data"}


def test_compile_tries_every_family_and_study(monkeypatch, device):
    """One of each stands for the rest, which must at least be well formed."""
    for name, params in chain(*warming._FAMILIES):
        getattr(gpuclf, name)(**params)._check_params()
    assert {path.stem for path in Path(gpuclf.__file__).parent.rglob("*.toml")} == set(warming._STUDIES)
    monkeypatch.setattr(warming, "_FAMILIES", [[("GaussianNB", {})], [("BernoulliNB", {})]])
    monkeypatch.setattr(warming, "_STUDIES", ["imbalance"])
    result = gpuclf_says("compile", "--device", device)
    assert result.exit_code == 0
    assert "3/3" in result.stderr


def test_compile_fails_at_once_where_it_could_keep_nothing(monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", "mine.toml")  # a file
    result = gpuclf_says("compile", "--device", "cpu")
    assert result.exit_code == 1
    assert "mine.toml" in result.stderr


def test_help_imports_nothing_heavy():
    output, imported = output_and_imports("--help")
    assert "Usage: gpuclf" in output
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "pydantic", "sklearn"}
