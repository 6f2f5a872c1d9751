"""The command line. Each command imports what it needs, so that ``--help`` answers at once."""

import atexit
import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

app = typer.Typer(
    help="Sweep classical classifiers over flags, other problems and real tables, on a CPU or a GPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


@app.command()
def sweep(
    study: Annotated[str, typer.Argument(help="A TOML file, or a bundled study such as quick or reference.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. By default, runs/ and the study's name.")
    ] = None,
    device: Annotated[Device, typer.Option(case_sensitive=False, help="Where to compute.")] = Device.auto,
    replicates: Annotated[int | None, typer.Option(metavar="N", help="Replaces the study's number.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the study and print its size.")] = False,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.html.")] = False,
    no_processes: Annotated[bool, typer.Option("--no-processes", help="Start no worker processes.")] = False,
) -> None:
    """Run a study. The same command resumes an unfinished run, and a larger study extends it."""
    from gpuclf.sweep import run

    out = Path("runs", Path(study).stem) if out is None else out
    options: dict[str, Any] = {"replicates": replicates, "client": scheduler, "processes": not no_processes}
    with _explained(f" Finished rows are kept in {out}, and the same command resumes."):
        if dry_run:
            _show({**run.dry_run(study, out, device.value, **options), "folder": str(out)})
            return
        results = run.run_sweep(study, out, device.value, report=not no_report, **options)
    typer.echo(f"Results: {out / 'results.parquet'}")
    if not no_report:
        typer.echo(f"Report:  {out / 'report.html'}")
    typer.echo(f"\n{results}")


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, finished or not.")]) -> None:
    """Write a run folder's report.html again."""
    from gpuclf.sweep import load_sweep
    from gpuclf.sweep.report import write_report

    path = folder.expanduser() / "report.html"
    with _explained(""):
        write_report(load_sweep(folder), path)
    typer.echo(f"Report: {path}")


@app.command("compile")
def compile_kernels(
    device: Annotated[Device, typer.Option(case_sensitive=False, help="For which to compile.")] = Device.auto,
) -> None:
    """Fill the cache of kernels, so that later runs need not wait for them."""
    from gpuclf.backend import resolve_device
    from gpuclf.warming import fill_cache

    try:
        xp = resolve_device(device.value)
    except RuntimeError as error:
        _fail(2, str(error))
    with _explained(""):
        fill_cache(xp)


@app.command()
def info() -> None:
    """Show versions, devices, and whether a kernel runs on each."""
    from gpuclf.sweep.running.machine import check_devices, versions

    devices = check_devices()  # first, since it loads CuPy
    _show({**versions(), **devices})


def main() -> None:
    """The command, as a process of its own."""
    # Python would spend a sixth of a short sweep searching the imported modules for garbage, the last time as it ends.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="gpuclf")


def _show(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for heading, fact in facts.items():
        typer.echo(f"{heading:<{width}}  {fact}")


@contextmanager
def _explained(afterwards: str) -> Iterator[None]:
    """Turn what a user can put right into a message and an exit status."""
    from gpuclf.backend.devices import is_machine_fault
    from gpuclf.sweep import SweepError

    try:
        yield
    except SweepError as error:
        _fail(2, str(error))
    except KeyboardInterrupt:
        _fail(130, f"Interrupted.{afterwards}")
    except Exception as error:
        if not is_machine_fault(error):
            raise
        _fail(1, f"{str(error).rstrip('.') or type(error).__name__}.{afterwards}")


def _fail(status: int, message: str) -> NoReturn:
    typer.echo(f"gpuclf: {message}", err=True)
    raise typer.Exit(status)
