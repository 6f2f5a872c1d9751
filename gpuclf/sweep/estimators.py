"""From a model's table to checked estimators."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import all_estimators
from sklearn.utils._param_validation import validate_parameter_constraints

import gpuclf
from gpuclf.models.base import Estimator
from gpuclf.sweep.errors import SweepError, likely_fix
from gpuclf.sweep.grid import Grid, Params, is_axis, is_estimator_table

_OWN_CLASSES = [name for name in gpuclf.__all__ if name[0].isupper() and name != "Flag"]


def find_class(name: str) -> type:
    """The estimator class that a gpuclf name or a dotted path stands for. Nothing is called."""
    if "." not in name:
        if name in _OWN_CLASSES:
            return getattr(gpuclf, name)
        if theirs := dict(all_estimators()).get(name):
            path = f"{theirs.__module__.partition('._')[0]}.{name}"
            raise ValueError(f"gpuclf has no {name}. For scikit-learn's, write {path!r}.")
        raise ValueError(f"gpuclf has no class {name!r}. {likely_fix(name, _OWN_CLASSES)}")
    package, *rest = name.replace(":", ".").split(".")
    # Importing runs a module. The standard library has no estimators, and a package's __main__ is a program.
    if package in sys.stdlib_module_names or "__main__" in rest:
        raise ValueError(f"{name!r} is not an estimator class.")
    try:
        kind = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {name!r}: {error}.") from None
    if not (isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit")):
        raise ValueError(f"{name!r} is not an estimator class: a subclass of scikit-learn's BaseEstimator with fit.")
    return kind


@cache
def _parameters(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def respell(table: dict[str, Any], key: str) -> dict[str, Any]:
    """The table with its names checked, and each value spelled as its class wants it: 1e2 as 100, say."""
    try:
        kind = find_class(table["class"])
    except ValueError as error:
        raise SweepError(f"{key}.class: {error}") from None
    own = kind.__module__.startswith("gpuclf.") and kind.__name__ in _OWN_CLASSES
    clean: dict[str, Any] = {"class": kind.__name__ if own else table["class"]}
    for name, value in table.items():
        if name == "class":
            continue
        if name not in _parameters(kind) and "__" not in name:
            fix = likely_fix(name, _parameters(kind)) if _parameters(kind) else "It takes none."
            raise SweepError(f"{key}.{name}: {kind.__name__} has no such parameter. {fix}")
        options = [_respell_value(kind, name, v, f"{key}.{name}") for v in (value if is_axis(name, value) else [value])]
        clean[name] = options if is_axis(name, value) else options[0]
    return clean


def _respell_value(kind: type, name: str, value: Any, key: str) -> Any:
    if is_estimator_table(value):
        return respell(value, key)
    complaints = []
    for spelling in _spellings(value):
        try:
            _check_value(kind, name, _python_value(spelling))
        except (ValueError, TypeError) as error:
            complaints.append(error)
        else:
            return spelling
    several = (
        " For several values, write a list in square brackets." if "," in str(value) and str(value) == value else ""
    )
    raise SweepError(f"{key}: {complaints[0]}{several}")


def _spellings(value: Any) -> Iterator[Any]:
    """The value as it was typed, then what else it could mean."""
    yield value
    if isinstance(value, str):
        yield {"true": True, "false": False}.get(value.lower(), value.lower())
        with suppress(ValueError):
            value = int(value) if value.isdecimal() else float(value)
            if math.isfinite(value):
                yield value
    if isinstance(value, float) and value.is_integer():
        yield int(value)


def _check_value(kind: type, name: str, value: Any) -> None:
    if not issubclass(kind, Estimator):
        validate_parameter_constraints(getattr(kind, "_parameter_constraints", {}), {name: value}, kind.__name__)
    elif name in kind._rules:
        kind._rules[name].check(kind.__name__, name, value)


def _python_value(value: Any) -> Any:
    if is_estimator_table(value):
        return build(value["class"], {name: item for name, item in value.items() if name != "class"})
    if isinstance(value, dict):  # TOML's keys are text, and the labels in a class_weight are numbers
        return {int(key) if key.isdecimal() else key: _python_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_python_value(item) for item in value]
    return float(value) if value in ("inf", "-inf", "nan") else value


def build(class_name: str, params: Params) -> Any:
    """The estimator of one candidate. A nested estimator's parameters have names like ``estimator__max_depth``."""
    direct = {}
    for name, value in params.items():
        if "__" not in name and is_estimator_table(value):
            inner = {key.removeprefix(f"{name}__"): v for key, v in params.items() if key.startswith(f"{name}__")}
            direct[name] = _python_value({**value, **inner})
        elif "__" not in name:
            direct[name] = _python_value(value)
    estimator = find_class(class_name)(**direct)
    # What is left names a part that is no parameter itself, such as a pipeline's step.
    rest = {name: _python_value(value) for name, value in params.items() if _is_part(name, params)}
    return estimator.set_params(**rest) if rest else estimator


def _is_part(name: str, params: Params) -> bool:
    return "__" in name and not is_estimator_table(params.get(name.partition("__")[0]))


def build_candidates(grid: Grid, key: str) -> list[Any]:
    """Every candidate of a grid as a classifier whose parameters no data could fault."""
    try:
        candidates = [build(grid.class_name, params) for params in grid.candidates]
        if not is_classifier(candidates[0]):
            raise ValueError(f"{grid.class_name} is not a classifier.")
        for candidate in candidates:
            _check_params(candidate)
    except (ValueError, TypeError) as error:
        raise SweepError(f"{key}: {error}") from None
    return candidates


def _check_params(value: Any) -> None:
    if isinstance(value, Estimator):
        value._check_params()
    elif hasattr(value, "_parameter_constraints"):
        value._validate_params()
    if isinstance(value, BaseEstimator | list):
        for inner in value if isinstance(value, list) else vars(value).values():
            _check_params(inner)
