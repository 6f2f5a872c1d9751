"""Catching the convergence warnings of other libraries' fits, on any number of threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from sklearn.exceptions import ConvergenceWarning


class _Listener:
    """Diverts convergence warnings to the fit that raised them.

    Warning filters belong to the whole process, so fits on different threads share one change to them.
    """

    def __init__(self) -> None:
        self.heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)
        self.lock = threading.Lock()
        self.users = 0
        self.undo = ExitStack()

    def _divert(self) -> None:
        def show(message: Any, category: type[Warning], *rest: Any) -> None:
            heard = self.heard.get()
            if heard is not None and issubclass(category, ConvergenceWarning):
                heard.append(str(message))
            else:
                usual(message, category, *rest)

        usual = warnings.showwarning
        self.undo.enter_context(warnings.catch_warnings(action="always", category=ConvergenceWarning))
        warnings.showwarning = show  # type: ignore[assignment]

    @contextmanager
    def listening(self) -> Iterator[list[str]]:
        heard: list[str] = []
        token = self.heard.set(heard)
        with self.lock:
            self.users += 1
            if self.users == 1:
                self._divert()
        try:
            yield heard
        finally:
            self.heard.reset(token)
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.undo.close()


# A context that yields the list to which the messages of this thread's warnings are added.
catch_convergence_warnings = _Listener().listening
