"""What a sweep found."""

import html
import itertools
import json
import math
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuclf.docstrings import documented
from gpuclf.sweep.analysis.statistics import Sampling, estimate_differences, estimate_means, holm
from gpuclf.sweep.cautions import Caution, find_cautions
from gpuclf.sweep.descriptions import SWEEP_DOCS
from gpuclf.sweep.errors import SweepError, likely_fix
from gpuclf.sweep.grid import is_estimator_table, is_number, to_json
from gpuclf.sweep.rows import CANDIDATES, RESULTS, TEST_SCORES, arrange, candidate_tables
from gpuclf.sweep.spec import MAXIMISED, Cell, parse_spec
from gpuclf.sweep.store import Record, RunFolder

if TYPE_CHECKING:
    from gpuclf.backend import Namespace
    from gpuclf.sweep.refit import Refit

CELL = Cell._fields


@documented(SWEEP_DOCS)
class SweepResults:
    """The rows of a sweep, and statistics over its replicates. `run_sweep` and `load_sweep` make it.

    Printed, it shows each model's excess risk with a 95% interval, and the cautions. Its length is its number of rows.

    Parameters
    ----------
    record : Record
        The study, and the versions and devices that have worked on it.
    rows : pyarrow.Table
        One row for each data set and model.
    folder : pathlib.Path or None, default=None
        The run folder that holds them.

    Attributes
    ----------
    spec : Spec
        The study, which `run_sweep` takes as it is. ``spec.to_dict()`` gives it as plain data.
    folder : pathlib.Path or None
        The run folder, if there is one.
    versions : dict
        By package, every version that has worked on the rows.
    devices : list of str
        Every device that has worked on them.

    Examples
    --------
    $example_study
    >>> results = gpuclf.run_sweep(study, device="cpu", progress=False)
    >>> len(results), len(results.candidates("knn"))
    (6, 6)
    >>> results.compare("bayes", "knn", by=[])[["a", "b", "replicates"]]
           a    b  replicates
    0  bayes  knn           3
    >>> fit = results.refit(0)
    >>> fit.model, fit.X_test.shape
    (GaussianNB(), (500, 2))
    """

    def __init__(self, record: Record, rows: pa.Table, folder: Path | None = None) -> None:
        self.spec, self.versions, self.devices = record.spec, record.versions, record.devices
        self.folder = folder
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self._rows.select(RESULTS.names).to_pandas(use_threads=False)

    def to_pandas(self) -> pd.DataFrame:
        """One row for each data set and model.

        Returns
        -------
        table : pandas.DataFrame
            The cell (``flag``, ``noise``, ``n``, ``extra_features``), ``replicate`` and ``model``; the winner's
            ``params``, ``val_score``, ``n_tied`` and ``at_grid_edge``; its test scores ``accuracy``,
            ``bayes_accuracy``, ``excess_risk``, ``log_loss``, ``brier`` and ``macro_f1``; ``seconds``, ``device``,
            ``status`` and ``error``; and a typed ``param_*`` column for each of the winners' parameters.
        """
        return _with_params(self._frame)

    def candidates(self, model: str | None = None) -> pd.DataFrame:
        """One row for each data set, model and candidate.

        Parameters
        ----------
        model : str or None, default=None
            A model's name in the study, or None for all models.

        Returns
        -------
        table : pandas.DataFrame
            The cell, ``replicate``, ``model``, ``params``, ``val_score`` and typed ``param_*`` columns. The score is
            NaN for a candidate that failed or had no rival.
        """
        rows = self._rows
        if model is not None:
            rows = rows.filter((self._frame["model"] == self._known(model)).to_numpy())
        table = pa.concat_tables([CANDIDATES.empty_table(), *candidate_tables(rows, self.spec)])
        return _with_params(table.to_pandas(use_threads=False))

    def subset(self, **cells: Any) -> "SweepResults":
        """The results of only some cells, as in ``subset(flag="norway", n=[1000, 4000])``.

        Parameters
        ----------
        **cells
            A value or a list of values for any of ``flag``, ``noise``, ``n`` and ``extra_features``.

        Returns
        -------
        results : SweepResults
            As if the study had had only those cells.
        """
        study = self.spec.to_dict()
        for axis in cells:
            if axis not in CELL:
                raise ValueError(f"Cells have no axis {axis!r}. {likely_fix(axis, CELL)}")
        spec = parse_spec({**study, "data": {**study["data"], **cells}}, self.spec.domains)
        for axis in cells:
            if absent := [value for value in getattr(spec.data, axis) if value not in study["data"][axis]]:
                raise ValueError(f"The sweep has no {axis} = {absent[0]!r}; it has {study['data'][axis]}.")
        return SweepResults(Record(spec, self.versions, self.devices), arrange([self._rows], spec), self.folder)

    def summary(self, metric: str = "excess_risk", by: str | Sequence[str] = CELL, level: float = 0.95) -> pd.DataFrame:
        """Each model's mean in each cell, with Student's t interval over replicates.

        A replicate with a failed or missing fit among the cells that are averaged is left out, since a mean over fewer
        cells would be a different quantity.

        Parameters
        ----------
        $statistics_parameters

        Returns
        -------
        table : pandas.DataFrame
            The ``by`` columns, ``model``, ``mean``, the interval's ``low`` and ``high``, the ``replicates`` that were
            used, and the number of fits that ``failed``.
        """
        groups, values, failed = self._by_replicate(metric, by)
        estimate = estimate_means(values.reshape(-1, self.spec.replicates), level, Sampling())._asdict()
        estimate["low"] = np.maximum(estimate["low"], 0)
        table = groups.merge(pd.DataFrame({"model": list(self.spec.models)}), how="cross")
        columns = {name: estimate[name] for name in ("mean", "low", "high", "replicates")}
        return table.assign(**columns, failed=failed.reshape(-1))

    def compare(
        self,
        a: str | None = None,
        b: str | None = None,
        metric: str = "excess_risk",
        by: str | Sequence[str] = CELL,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Paired differences ``a - b`` on the same data sets, with the paired t test.

        Parameters
        ----------
        a, b : str or None, default=None
            Names of models. One that is left out stands for each of the others, so ``compare()`` tests every pair.
        $statistics_parameters

        Returns
        -------
        table : pandas.DataFrame
            The ``by`` columns, ``a``, ``b``, ``difference``, ``low``, ``high``, ``replicates``, ``p_value``,
            ``p_holm`` and ``verdict``. Holm's correction covers all rows of the table; the intervals are each row's
            own. ``verdict`` is the better model's name where ``p_holm < 1 - level``, and else ``"unresolved"``.
        """
        names = list(self.spec.models)
        if a is None and b is None:
            pairs = list(itertools.combinations(names, 2))
        else:
            sides = (names if name is None else [self._known(name)] for name in (a, b))
            pairs = [(one, other) for one, other in itertools.product(*sides) if one != other]
        groups, values, _ = self._by_replicate(metric, by)
        first, second = ([names.index(pair[side]) for pair in pairs] for side in (0, 1))
        differences = (values[:, first] - values[:, second]).reshape(-1, self.spec.replicates)
        estimate, p_value = estimate_differences(differences, level, Sampling())
        table = groups.merge(pd.DataFrame(pairs, columns=["a", "b"]), how="cross")
        adjusted = holm(p_value)
        maximised = (self.spec.select.metric if metric == "val_score" else metric) in MAXIMISED
        better = table["a"].where((estimate.mean > 0) == maximised, table["b"])
        return table.assign(
            difference=estimate.mean,
            low=estimate.low,
            high=estimate.high,
            replicates=estimate.replicates,
            p_value=p_value,
            p_holm=adjusted,
            verdict=better.where(adjusted < 1 - level, "unresolved"),
        )

    def _known(self, model: str) -> str:
        if model not in self.spec.models:
            raise ValueError(f"The sweep has no model {model!r}. {likely_fix(model, self.spec.models)}")
        return model

    def _by_replicate(self, metric: str, by: str | Sequence[str]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Groups of cells, their ``[groups, models, replicates]`` means, and ``[groups, models]`` failed fits."""
        by = [name for name in dict.fromkeys([by] if isinstance(by, str) else by) if name != "model"]
        if metric == "balanced_accuracy":  # its nearest name, bayes_accuracy, is another thing altogether
            raise ValueError("balanced_accuracy is not a test score. As the [select] metric, it is in 'val_score'.")
        for name, options in [(metric, [*TEST_SCORES, "val_score", "seconds"]), *((name, CELL) for name in by)]:
            if name not in options:
                raise ValueError(f"Cannot summarise with {name!r}. {likely_fix(name, options)}")
        frame = self._frame
        group = frame.groupby(by, sort=False).ngroup().to_numpy() if by else np.zeros(len(frame), dtype=int)
        groups = frame[by].iloc[np.unique(group, return_index=True)[1]].reset_index(drop=True)
        cells = math.prod(len(getattr(self.spec.data, axis)) for axis in CELL if axis not in by)
        shape = (len(groups), len(self.spec.models), self.spec.replicates)
        model = pd.Index(self.spec.models).get_indexer(pd.Index(frame["model"]))
        slots = np.ravel_multi_index((group, model, frame["replicate"].to_numpy()), shape)

        def total(values: Any) -> np.ndarray:
            return np.bincount(slots, values, minlength=int(np.prod(shape))).reshape(shape)

        means = np.where(total(None) == cells, total(frame[metric]) / cells, np.nan)
        return groups, means, total(frame["status"] == "failed").sum(axis=2).astype(int)

    def cautions(self) -> list[Caution]:
        """What to know before trusting the results, the gravest first.

        Returns
        -------
        cautions : list of Caution
            Named tuples of ``kind``, ``model`` and ``message``. The kinds are ``"incomplete"`` for missing rows,
            ``"failed"``, ``"not_converged"``, and ``"grid_edge"`` for winners that a wider grid might beat.
        """
        return find_cautions(self._rows, self.spec)

    def refit(self, row: Any, device: "str | Namespace" = "cpu") -> "Refit":
        """Fit a row's model again, on the very data that it had in the sweep.

        Parameters
        ----------
        row : int, pandas.Series, named tuple or one-row pandas.DataFrame
            A row of `to_pandas` or `candidates`, or a position in `to_pandas`.
        device : "cpu", "cuda" or "auto", default="cpu"
            Where to fit. Another library's model, and its data, stay on the CPU.

        Returns
        -------
        fit : Refit
            A named tuple of the fitted ``model``, ``X``, ``y``, ``X_test``, ``y_test`` and the ``flag``.
        """
        from gpuclf.sweep.refit import refit_row

        if isinstance(row, int | np.integer):
            row = self._frame.iloc[int(row)]
        if isinstance(row, pd.DataFrame):
            if len(row) != 1:
                raise ValueError(f"refit takes one row; got a table of {len(row)}.")
            row = row.iloc[0]
        return refit_row(self.spec, row._asdict() if hasattr(row, "_asdict") else row, device)

    def _overview(self) -> tuple[str, pd.DataFrame]:
        spec = self.spec
        title = f"Excess risk, averaged over {_count(spec.n_cells, 'cell')} × {_count(spec.replicates, 'replicate')}"
        table = self.summary(by=[]).sort_values("mean", kind="stable")
        means = ["n/a" if np.isnan(mean) else f"{mean:.4f}" for mean in table["mean"]]
        intervals = [
            ("n/a" if np.isnan(low) else f"{low:.4f} to {high:.4f}")
            + (f" (from {_count(used, 'replicate')})" if 0 < used < spec.replicates else "")
            for low, high, used in zip(table["low"], table["high"], table["replicates"], strict=True)
        ]
        return title, pd.DataFrame({"model": list(table["model"]), "excess risk": means, "95% interval": intervals})

    def __repr__(self) -> str:
        title, table = self._overview()
        lines = [list(table.columns), *table.to_numpy().tolist()]
        width = max(len(line[0]) for line in lines)
        text = "\n".join(f"{model:<{width}}  {mean:>11}  {interval}" for model, mean, interval in lines)
        notes = "\n".join(f"Caution: {caution.message}" for caution in self.cautions())
        return "\n\n".join(filter(None, [title, text, notes]))

    def _repr_html_(self) -> str:
        title, table = self._overview()
        notes = "".join(f"<li>{html.escape(caution.message)}</li>" for caution in self.cautions())
        body = f"<p><b>{title}</b></p>{table.to_html(index=False, border=0)}<ul>{notes}</ul>"
        # Notebooks typeset text between dollar signs, unless told not to.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _with_params(frame: pd.DataFrame) -> pd.DataFrame:
    codes, labels = pd.factorize(frame["params"])
    decoded = [json.loads(label) for label in labels]
    names = sorted({name for params in decoded for name in params})
    columns = {name: _typed([params.get(name) for params in decoded]) for name in names}
    return frame.assign(**{f"param_{name}": c.take(codes, allow_fill=True) for name, c in columns.items()})


def _typed(values: list[Any]) -> Any:
    """Numbers, booleans or text, in a pandas array that is NA for None. Mixed values become text."""
    values = [np.inf if v == "inf" else v["class"] if is_estimator_table(v) else v for v in values]
    present = [value for value in values if value is not None]
    if all(isinstance(value, bool) for value in present) and present:
        return pd.array(values, dtype="boolean")
    if all(map(is_number, present)):
        return pd.array(values, dtype="Int64" if all(isinstance(value, int) for value in present) else "Float64")
    return pd.array([v if v is None or isinstance(v, str) else to_json(v) for v in values], dtype="string")


@documented(SWEEP_DOCS)
def load_sweep(folder: str | os.PathLike[str]) -> SweepResults:
    """Read the results in a run folder. No class that the folder names is imported.

    Parameters
    ----------
    folder : str or path
        The ``out`` of a sweep, which may be unfinished or still running.

    Returns
    -------
    results : SweepResults
        All the rows that the folder has.

    Raises
    ------
    SweepError
        If the folder holds no run, is damaged or has a newer format.

    Examples
    --------
    $example_study
    >>> _ = gpuclf.run_sweep(study, out="runs/czech", device="cpu", report=False, progress=False)
    >>> len(gpuclf.load_sweep("runs/czech"))
    6
    """
    store = RunFolder(folder)
    record = store.read_record()
    if record is None:
        raise SweepError(f"There is no run in {store.path}.")
    return SweepResults(record, store.read_rows(record.spec), store.path)
