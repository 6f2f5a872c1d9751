"""Carrying Ctrl-C to other threads, since Python raises it on the main thread alone.

Work that is handed to another thread runs under a `Stop`, which has three ways to end it:

1. Once the stop is *asked* for, the next block or kernel launch raises `Stopped`.
2. A loop that reaches neither is *forced*: `Stopped` is raised at its next line of Python, as Ctrl-C would be.
3. Compiled code can be neither asked nor forced. Another library's, which may run for minutes, is left behind on a
   thread of its own by `run_detached`.

So a model needs no code of its own to be interruptible.
"""

import contextvars
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

R = TypeVar("R")

_GRACE_SECONDS = 0.3  # for a thread to stop by itself before it is forced
_POLL_SECONDS = 0.05


class Stopped(BaseException):
    """Ends work whose result is no longer wanted. It is no `Exception`, so nothing takes it for a failed fit."""


# The stops that the present work runs under, outermost first.
_stops: contextvars.ContextVar[tuple["Stop", ...]] = contextvars.ContextVar("gpuclf_stops", default=())
_stops_by_thread: dict[int, tuple["Stop", ...]] = {}
_lock = threading.Lock()  # a thread is forced only while it is in that table


def _forget_stops() -> None:
    global _lock
    _lock = threading.Lock()
    _stops_by_thread.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_stops)


class Stop:
    """Ends the work that one caller has handed to other threads, and all that they have handed on."""

    asked = False

    def run(self, work: Callable[[], R]) -> R:
        """Call this on the other thread, in a copy of the caller's context."""
        _stops.set((*_stops.get(), self))
        try:
            with _lock:
                _stops_by_thread[threading.get_ident()] = _stops.get()
            return work()
        finally:
            with _lock:
                _stops_by_thread.pop(threading.get_ident(), None)

    def end(self, running: Collection[Future[Any]], force: bool) -> None:
        """Ask the work to stop; and with ``force``, force what has not done so after a moment."""
        self.asked = True
        if force and wait(running, _GRACE_SECONDS).not_done:
            with _lock:
                for thread in [thread for thread, stops in _stops_by_thread.items() if self in stops]:
                    del _stops_by_thread[thread]
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stopped))


def stop_if_asked() -> None:
    """Raise `Stopped` if the present work is no longer wanted."""
    for stop in _stops.get():
        if stop.asked:
            raise Stopped


def is_interrupt(error: BaseException | None) -> bool:
    """Whether an error is Ctrl-C, or was raised while Ctrl-C was being handled."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or is_interrupt(error.__context__))


def await_error(future: Future[Any]) -> BaseException | None:
    """``future.exception()``, in a wait that Ctrl-C and a `Stop` can end."""
    while True:
        with suppress(TimeoutError):
            return future.exception(_POLL_SECONDS)
        stop_if_asked()


def run_detached(work: Callable[[], R]) -> R:
    """``work()``, on a thread that an interrupt leaves behind and that does not keep the process alive."""
    stop_if_asked()
    stop, future = Stop(), Future[R]()

    def run() -> None:
        try:
            future.set_result(stop.run(work))
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[run], name="gpuclf-detached", daemon=True).start()
        await_error(future)
    except BaseException:
        stop.end([future], force=True)
        raise
    return future.result()


@contextmanager
def heeding_interrupts() -> Iterator[None]:
    """Leave with ``KeyboardInterrupt`` after a Ctrl-C, even if the code inside caught it.

    Some estimators do so, and return half fitted.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    raised: list[KeyboardInterrupt] = []

    def note(*details: Any) -> None:
        try:
            usual(*details)
        except KeyboardInterrupt as interrupt:
            raised.append(interrupt)
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if raised:
            raise raised[0]
