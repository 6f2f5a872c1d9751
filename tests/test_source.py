"""The rules of docs/architecture.md that no linter holds."""

import ast
from collections import defaultdict
from pathlib import Path

import gpuclf

PACKAGE = Path(gpuclf.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
TOP_LEVEL = [(file, node) for file, source in SOURCES.items() for node in ast.parse(source).body]


def test_no_kernel_or_helper_takes_more_than_twelve_parameters():
    counts = {
        f"{file}: {node.name}": len(node.args.args)
        for file, node in TOP_LEVEL
        if isinstance(node, ast.FunctionDef) and {"kernel", "helper"} & set(map(ast.unparse, node.decorator_list))
    }
    assert counts
    assert {name: count for name, count in counts.items() if count > 12} == {}


def test_no_line_is_hidden_from_the_formatter():
    assert [file for file, source in SOURCES.items() if "fmt: skip" in source or "fmt: off" in source] == []


def test_functions_and_classes_share_a_name_only_on_purpose():
    files = defaultdict(set)
    for file, node in TOP_LEVEL:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("__"):
            files[node.name].add(file)
    two_versions_of_one_step = {"compile_kernel", "sum_chunks", "scan_chunks", "choose_splits"}
    a_metric_and_its_plot = {"confusion_matrix"}
    assert {name for name in files if len(files[name]) > 1} == two_versions_of_one_step | a_metric_and_its_plot
