"""Reading a study, and checking all that can be checked before any work."""

import itertools
import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gpuclf.core import protocol
from gpuclf.flags import Flag, flag
from gpuclf.selection import Candidates
from gpuclf.sweep.errors import SweepError, likely_fix
from gpuclf.sweep.estimators import build_candidates, find_domains, respell
from gpuclf.sweep.grid import Domains, Table
from gpuclf.sweep.spec import Spec, parse_spec
from gpuclf.sweep.values import parse_float

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Spec

_BUNDLED = {path.stem: path for path in sorted(Path(__file__).with_name("studies").glob("*.toml"))}


@dataclass(frozen=True)
class Study:
    """A spec whose flags and estimators exist and accept their parameters."""

    spec: Spec
    flags: list[Flag]  # by cell
    candidates: dict[str, Candidates]  # by model


def read_study(source: Source, replicates: int | None = None) -> Study:
    """The study in a TOML file, a bundled study's name or a dict; or a `SweepError` that names the mistake."""
    if isinstance(source, Spec):
        source = source.to_dict()
    content = source if isinstance(source, Mapping) else _read_file(source)
    spec = parse_spec(content if replicates is None else {**content, "replicates": replicates}, _domains_of)
    models = {name: respell(table, f"models.{name}") for name, table in spec.models.items()}
    spec = parse_spec({**spec.to_dict(), "models": models}, _domains_of)
    try:
        flags = [flag(cell.flag, cell.noise, cell.extra_features) for cell in spec.cells]
    except ValueError as error:
        raise SweepError(f"{'data.noise' if str(error).startswith('noise') else 'data.flag'}: {error}") from None
    _check_class_counts(spec, flags)
    return Study(spec, flags, {name: _candidates(spec, name) for name in spec.models})


def _domains_of(name: str, table: Table) -> Domains:
    return find_domains(table, f"models.{name}")


def _check_class_counts(spec: Spec, flags: list[Flag]) -> None:
    """A list with an entry for each class may suit only some of the flags, but not none of them."""
    counts = {flag.name: flag.n_classes for flag in flags}
    for name, grid in spec.grids.items():
        # A nested estimator may be given other classes, as in one-vs-rest.
        keys = [key for key in grid.table if "__" not in key and grid.domain(key).per_class]
        for key, params in itertools.product(keys, grid.candidates):
            if isinstance(params.get(key), list) and len(params[key]) not in counts.values():
                needs = ", ".join(f"{flag_name} has {count}" for flag_name, count in counts.items())
                raise SweepError(f"models.{name}.{key}: is for {len(params[key])} classes, but {needs}.")


def _candidates(spec: Spec, name: str) -> Candidates:
    estimators, metric = build_candidates(spec.grids[name], f"models.{name}"), spec.select.metric
    needs_proba = len(estimators) > 1 and metric in ("log_loss", "brier")
    if needs_proba and not all(map(protocol.gives_probabilities, estimators)):
        raise SweepError(f"models.{name}: choosing by {metric} needs predict_proba, which it lacks. Use accuracy.")
    return Candidates.of(estimators)


def _read_file(name: str | os.PathLike[str]) -> dict[str, Any]:
    path = Path(name).expanduser()
    if not path.is_file():  # a folder called "quick" may well be that study's output
        path = _BUNDLED.get(str(name).lower(), path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        nearby = [*_BUNDLED, *map(str, sorted(path.parent.glob("*.toml")))]
        raise SweepError(f"{name} is neither a file nor a bundled study. {likely_fix(name, nearby)}") from None
    except UnicodeDecodeError:
        raise SweepError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SweepError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        raise SweepError(f"{name} is not valid TOML: {error}.{_show_line(text, str(error))}") from None


def _show_line(text: str, complaint: str) -> str:
    place = re.search(r"line (\d+), column (\d+)", complaint)
    if place is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    culprit = line[int(place[2]) - 1 :][:1]
    if not culprit.isascii():  # such as a curly quote or a no-break space from a web page
        return f"\n  {line}\nRetype the {unicodedata.name(culprit, 'character').lower()} in that column."
    if complaint.startswith("Cannot"):  # a name is used twice
        return f"\n  {line}"
    return f'\n  {line}\nWrite text in quotes, None as "none", true and false in lower case, numbers as 0.5 or 10000.'
