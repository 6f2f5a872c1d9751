"""The run folder.

Finished rows go to ``parts/`` as they come, and are gathered into the two tables when a run ends. Every
file appears by an atomic rename, and the folder's rows are always those of the tables and the parts together.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from gpuclf.sweep.errors import SweepError
from gpuclf.sweep.grid import Domains, to_json
from gpuclf.sweep.rows import CANDIDATES, KEY, RESULTS, ROWS, arrange, candidate_tables, row_numbers, with_scores
from gpuclf.sweep.spec import Cell, Spec, parse_spec

FORMAT = 1

_DOMAINS = pydantic.TypeAdapter(dict[str, Domains])
_LOCK = ".lock"
_UNFINISHED = ".unfinished"
_LITTER = {".DS_Store", ".ipynb_checkpoints", ".gitkeep", "Thumbs.db", "desktop.ini", _LOCK}


@dataclass(frozen=True)
class Record:
    """What ``run.json`` holds: the spec, and every package version and device that has worked on it."""

    spec: Spec
    versions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    devices: Sequence[str] = ()

    def worked_on_by(self, versions: Mapping[str, str], device: str) -> "Record":
        seen = {name: _union(self.versions.get(name, ()), [version]) for name, version in versions.items()}
        return Record(self.spec, {**self.versions, **seen}, _union(self.devices, [device]))


def _union(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    """Both, in the order of ``new`` if that has them all: an extended folder then equals a fresh one."""
    return list(new if set(old) < set(new) else dict.fromkeys([*old, *new]))


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once it is whole and on the disk."""
    draft = path.with_name(f".{path.name}{_UNFINISHED}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class RunFolder:
    """Reading needs no lock. Writing happens inside `claimed`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.parts = self.path / "parts"
        self.report = self.path / "report.html"

    def read_record(self) -> Record | None:
        """None for a folder that is absent or empty."""
        path = self.path / "run.json"
        if self.path.is_file():
            raise SweepError(f"{self.path} is a file, not a run folder.")
        if not path.exists():
            others = [p.name for p in self.path.glob("*") if p.name not in _LITTER and p.suffix != _UNFINISHED]
            if others and not path.exists():  # another run may have started since the first look
                raise SweepError(f"{self.path} is not a run folder: it holds {min(others)!r} and no run.json.")
            return None
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            version = content["format"]
            if version <= FORMAT:
                domains = _DOMAINS.validate_python(content.get("domains", {}))
                return Record(parse_spec(content["spec"], domains), content["versions"], content["devices"])
        except (ValueError, KeyError, TypeError) as error:
            raise SweepError(f"{self.path} is not a run folder: its run.json is not gpuclf's ({error!r}).") from None
        raise SweepError(f"{self.path} has format {version}, and this gpuclf reads format {FORMAT}. Upgrade gpuclf.")

    def read_rows(self, spec: Spec) -> pa.Table:
        """The spec's rows that the folder has."""
        # This order is the reverse of `gather`'s, so a run that ends meanwhile hides no row.
        tables = []
        for path in sorted(self.parts.glob("*.parquet")):
            with suppress(FileNotFoundError), _reading(path) as file:
                tables.append(file.read(use_threads=False).cast(ROWS))
        if (self.path / "results.parquet").exists():
            with _reading(self.path / "results.parquet") as file:
                results = file.read(RESULTS.names, use_threads=False).cast(RESULTS)
            with _reading(self.path / "candidates.parquet") as file:
                numbers, scores = [np.empty(0, np.int64)], [np.empty(0)]
                for piece in file.iter_batches(columns=[*KEY, "val_score"], use_threads=False):
                    numbers.append(row_numbers(pa.table(piece), spec))
                    scores.append(piece["val_score"].to_numpy(zero_copy_only=False))
                tables.append(with_scores(results, spec, np.concatenate(numbers), np.concatenate(scores)))
        return arrange(tables, spec)

    def extended_by(self, spec: Spec) -> Record:
        """The folder's record with the study added, or a `SweepError` if the two disagree."""
        old = self.read_record()
        if old is None:
            return Record(spec)
        conflicts = [
            f"\n  {key} is {ours} in the study, {theirs} there" for key, theirs, ours in _conflicts(old.spec, spec)
        ]
        if conflicts:
            raise SweepError(
                f"The study contradicts the run in {self.path}:{''.join(conflicts)}\n"
                "Choose another folder (--out), or give a changed model a new name."
            )
        content, models = spec.to_dict(), {**old.spec.models, **spec.models}
        content["replicates"] = max(old.spec.replicates, spec.replicates)
        content["models"] = {name: models[name] for name in _union(list(old.spec.models), list(spec.models))}
        for axis in Cell._fields:
            content["data"][axis] = _union(getattr(old.spec.data, axis), getattr(spec.data, axis))
        try:
            return Record(parse_spec(content, {**old.spec.domains, **spec.domains}), old.versions, old.devices)
        except SweepError as error:
            raise SweepError(
                f"The study is sound, but cannot join the earlier one in {self.path}. Of the two together:\n"
                f"  {error}\nChoose another folder (--out)."
            ) from None

    @contextmanager
    def claimed(self, spec: Spec) -> Iterator[Record]:
        """Hold the folder for one run of the study. The system frees the lock if the process dies."""
        self.extended_by(spec)  # so that a refusal leaves not even a lock file
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise SweepError(
                f"Another sweep is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise SweepError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from None
        try:
            yield self.extended_by(spec)
        finally:
            lock.release()

    def write_record(self, record: Record) -> None:
        domains = _DOMAINS.dump_python(record.spec.domains, mode="json", exclude_defaults=True)
        content = {"format": FORMAT, "spec": record.spec.to_dict(), "domains": domains, "versions": record.versions}
        with atomically(self.path / "run.json") as file:
            file.write(f"{json.dumps({**content, 'devices': record.devices}, indent=2)}\n".encode())

    def add(self, rows: pa.Table) -> None:
        """Keep finished rows. Threads may call this at once."""
        self.parts.mkdir(exist_ok=True)
        with atomically(self.parts / f"{uuid.uuid4().hex}.parquet") as file:
            pq.write_table(rows, file, compression="none", use_dictionary=False, write_statistics=False)

    def gather(self, rows: pa.Table, spec: Spec) -> None:
        """Write all the folder's rows as the two tables, and drop the parts. With no parts, nothing changes."""
        if not self.parts.exists():
            return
        self.report.unlink(missing_ok=True)  # it would no longer describe the tables
        # Candidates go first, so that no row of results is ever without them.
        with atomically(self.path / "candidates.parquet") as file, pq.ParquetWriter(file, CANDIDATES) as writer:
            for piece in candidate_tables(rows, spec):
                writer.write_table(piece)
        with atomically(self.path / "results.parquet") as file:
            pq.write_table(rows.select(RESULTS.names), file)
        if os.name == "posix":  # the renames must reach the disk before the parts leave it
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        shutil.rmtree(self.parts, ignore_errors=True)


@contextmanager
def _reading(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file)
    except (ValueError, KeyError, OSError, pa.ArrowException) as error:
        if isinstance(error, FileNotFoundError) and path.parent.name == "parts":
            raise
        source = path.name if path.parent.name == "parts" else "results.parquet"
        raise SweepError(
            f"Cannot read {path}: {error}. Restore it, or delete {source} to compute its rows again."
        ) from None


def _conflicts(old: Spec, new: Spec) -> Iterator[tuple[str, str, str]]:
    """Key, old value and new value, for each setting that would change a row of the folder."""
    pairs: list[tuple[str, Any, Any]] = [
        ("seed", old.seed, new.seed),
        ("data.n_test", old.data.n_test, new.data.n_test),
    ]
    pairs += [(f"select.{key}", value, getattr(new.select, key)) for key, value in old.select]
    for name, grid in new.grids.items():
        before = old.grids.get(name, grid)
        if (before.class_name, before.labels) != (grid.class_name, grid.labels):
            keys = dict.fromkeys([*before.table, *grid.table])
            pairs += [(f"models.{name}.{k}", before.table.get(k, ...), grid.table.get(k, ...)) for k in keys]
    for key, *values in pairs:
        theirs, ours = ("not set" if value is ... else to_json(value) for value in values)
        if theirs != ours:
            yield key, theirs, ours
