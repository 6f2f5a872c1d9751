"""The schema of a sweep file, and its limits. Flags and classes are only names here."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from gpuclf.sweep.errors import SweepError, likely_fix
from gpuclf.sweep.grid import Domains, Grid, Table, inner_tables, is_estimator_table, to_json
from gpuclf.sweep.values import as_json_data, as_list, thousands_advice

MOST_CELLS = 10_000
MOST_CANDIDATES = 10_000  # of one model
MOST_ROWS = 5_000_000
MOST_CANDIDATE_ROWS = 100_000_000
MOST_POINTS = 10_000_000  # n, and n_test
MOST_VALUES = 1_000_000_000  # rows times features, in one data set

T = TypeVar("T")
SelectionMetric = Literal["accuracy", "balanced_accuracy", "macro_f1", "log_loss", "brier"]
MAXIMISED = {"accuracy", "balanced_accuracy", "bayes_accuracy", "macro_f1"}


class Cell(NamedTuple):
    """One kind of data set. Its replicates differ only in their random draws."""

    flag: str
    noise: float
    n: int
    extra_features: int


def _distinct(values: Any) -> Any:
    if not values:
        raise ValueError("the list is empty")
    seen = set()
    for text in map(to_json, values):
        if text in seen:
            raise ValueError(f"{text} is listed twice")
        seen.add(text)
    return values


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}")
    return value


def _not_thousands(value: Any) -> Any:
    if advice := thousands_advice(value):
        raise ValueError(f"must be an integer, but {advice}")
    return value


def _lower(value: Any) -> Any:
    """Names ignore case, apart from the dotted path of a class."""
    return value.strip().lower() if isinstance(value, str) and "." not in value else value


Integer = Annotated[int, BeforeValidator(_not_boolean), BeforeValidator(_not_thousands)]
Number = Annotated[float, BeforeValidator(_not_boolean), AfterValidator(lambda value: value + 0.0)]  # no -0.0
Axis = Annotated[tuple[T, ...], BeforeValidator(as_list), AfterValidator(_distinct)]


class _Table(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    pass


class Data(_Table, frozen=True):
    flag: Axis[Annotated[str, BeforeValidator(_lower)]]
    # To 12 digits, so that linspace's 0.09999999999999999 is the cell of a typed 0.1.
    noise: Axis[Annotated[Number, Field(ge=0), AfterValidator(lambda noise: float(f"{noise:.12g}"))]] = (0.1,)
    n: Axis[Annotated[Integer, Field(ge=2, le=MOST_POINTS)]] = (1000,)
    extra_features: Axis[Annotated[Integer, Field(ge=0, le=10_000)]] = (0,)
    n_test: Integer = Field(10_000, ge=1, le=MOST_POINTS)


class Select(_Table, frozen=True):
    folds: Annotated[Integer, Field(ge=2, le=1000)] | None = None
    holdout: Annotated[Number, Field(gt=0, lt=1)] | None = None
    metric: Annotated[SelectionMetric, BeforeValidator(_lower)] = "accuracy"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _five_folds_by_default(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and table.get("holdout") is None and table.get("folds") is None:
            return {**table, "folds": 5}
        return table

    @pydantic.model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.folds is not None and self.holdout is not None:
            raise ValueError("give folds or holdout, not both")
        return self


def _check_class_names(table: Table) -> Table:
    if "class" not in table:
        raise ValueError(f"has no 'class' among {list(table)}. Add a line such as class = \"KNeighborsClassifier\"")
    if not isinstance(table["class"], str):
        raise ValueError(f"class must be one name in quotes; got {table['class']!r}. Give each class its own table")
    for name, _, inner in inner_tables(table):
        try:
            _check_class_names(inner)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return table


def _check_axes(grid: Grid, key: str) -> None:
    for name in grid.table:
        try:
            options = _distinct(grid.alternatives(name))
        except ValueError as error:
            raise SweepError(f"{key}: {name}: {error}.") from None
        for table in filter(is_estimator_table, options):
            _check_axes(grid.nested(table), f"{key}: {name}")


def _model_table(table: Any) -> Any:
    if not isinstance(table, Mapping):
        raise ValueError("must be a table. Start each model with a line such as [models.knn]")
    return _check_class_names(as_json_data(table))


class Spec(_Table, frozen=True):
    """What a sweep file says, and what its classes declare about their parameters."""

    seed: Integer = Field(0, ge=0)
    replicates: Integer = Field(10, ge=1)
    data: Data
    select: Select = Select()
    models: dict[str, Annotated[dict[str, Any], BeforeValidator(_model_table)]] = Field(min_length=1)
    _domains: dict[str, Domains] = pydantic.PrivateAttr(default_factory=dict)

    @property
    def domains(self) -> dict[str, Domains]:
        """By model. With them the grids can be read without importing any class."""
        return self._domains

    @cached_property
    def cells(self) -> list[Cell]:
        return [Cell(*values) for values in itertools.product(*(getattr(self.data, axis) for axis in Cell._fields))]

    @cached_property
    def grids(self) -> dict[str, Grid]:
        return {name: Grid(table, self.domains.get(name, {})) for name, table in self.models.items()}

    @property
    def n_cells(self) -> int:
        return math.prod(len(getattr(self.data, axis)) for axis in Cell._fields)

    @property
    def n_rows(self) -> int:
        """The rows of results: one per data set and model."""
        return self.n_cells * self.replicates * len(self.models)

    def to_dict(self) -> dict[str, Any]:
        """JSON data that `run_sweep` takes as a study."""
        content = self.model_dump(mode="json")
        return {**content, "select": self.select.model_dump(exclude_none=True)}


def parse_spec(
    content: Mapping[str, Any], domains: Mapping[str, Domains] | Callable[[str, Table], Domains] | None = None
) -> Spec:
    """The spec, or a `SweepError` with one line per mistake.

    ``domains`` holds each model's domains, or finds them from the model's name and table.
    """
    try:
        spec = Spec.model_validate(content)
    except pydantic.ValidationError as error:
        raise SweepError("\n".join(dict.fromkeys(map(_describe_mistake, error.errors())))) from None
    for name, table in spec.models.items():
        spec.domains[name] = domains(name, table) if callable(domains) else (domains or {}).get(name, {})
    for name, grid in spec.grids.items():
        _check_axes(grid, f"models.{name}")
    _check_sizes(spec)
    return spec


_KEYS = {(): Spec.model_fields, ("data",): Data.model_fields, ("select",): Select.model_fields}


def _describe_mistake(error: Any) -> str:
    place = tuple(part for part in error["loc"] if isinstance(part, str))
    key, kind = ".".join(place), error["type"]
    if kind == "extra_forbidden":
        homes = [table for table, names in _KEYS.items() if place[-1] in names]
        if homes:
            return f"{key}: this key belongs {f'under [{homes[0][0]}]' if homes[0] else 'above the first table'}."
        return f"{key}: unknown key. {likely_fix(place[-1], _KEYS[place[:-1]])}"
    if kind == "missing" or (kind == "too_short" and place == ("models",)):
        example = {"data": "[data]", "flag": 'flag = "norway"', "models": "[models.NAME]"}[place[-1]]
        return f"{key}: missing. Add {example}."
    if kind == "value_error":
        return f"{key}: {error['ctx']['error']}."
    if kind == "literal_error":
        return f"{key}: unknown metric {error['input']!r}. {likely_fix(error['input'], get_args(SelectionMetric))}"
    if kind in ("model_type", "dict_type"):
        return f"{key}: must be a table, started by [{key}{'.NAME' if key == 'models' else ''}] in single brackets."
    return f"{key}: {error['msg'].replace('Input should be', 'must be')}; got {error['input']!r}."


def _check_sizes(spec: Spec) -> None:
    data, select = spec.data, spec.select
    sizes = {name: grid.size for name, grid in spec.grids.items()}
    values = max(*data.n, data.n_test) * (2 + max(data.extra_features))
    candidate_rows = spec.n_cells * spec.replicates * sum(sizes.values())
    limits = [
        ("data", spec.n_cells, "cells", MOST_CELLS),
        ("data", values, "feature values in one data set", MOST_VALUES),
        *((f"models.{name}", size, "candidates", MOST_CANDIDATES) for name, size in sizes.items()),
        ("replicates", spec.n_rows, "rows of results", MOST_ROWS),
        ("replicates", candidate_rows, "rows of candidates", MOST_CANDIDATE_ROWS),
    ]
    for key, size, what, limit in limits:
        if size > limit:
            raise SweepError(f"{key}: the study has {size:,} {what}; the limit is {limit:,}. Make it smaller.")
    if max(sizes.values()) == 1:
        return
    rows = min(data.n)
    if select.folds is not None and select.folds > rows:
        raise SweepError(f"select.folds: {select.folds} folds need as many rows, but data.n has {rows}.")
    if select.holdout is not None and not 0 < round(select.holdout * rows, 9) <= rows - 1:
        raise SweepError(f"select.holdout: {select.holdout} of n = {rows} leaves no rows to train or to validate on.")
