"""The hooks through which pickle, joblib, cloudpickle, skops and `copy` store an object."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, SupportsIndex

from gpuclf.backend import host, move
from gpuclf.storage.additions import ADDITIONS
from gpuclf.storage.first_release import migrate_first_release
from gpuclf.storage.forms import FORMAT, PARTS, STATE_KEY, Fields, path_of, public_class, public_name
from gpuclf.storage.records import from_newer_version, from_plain, to_plain

# Each takes a class and a state in the format of its key, and gives the state in the next format.
MIGRATIONS: dict[int, Callable[[type, Fields], Fields]] = {
    0: migrate_first_release,
    1: ADDITIONS[2].migrate,
    2: ADDITIONS[3].migrate,
}


def _check_format(number: int) -> None:
    if number > FORMAT:
        raise from_newer_version(f"has format {number}, and this gpuclf reads formats up to {FORMAT}")


def restore(name: str, format: int) -> Any:
    """Make the blank object that a pickle then fills. Pickles call it, so that they need name no module.

    Parameters
    ----------
    name : str
        The public name of the object's class.
    format : int
        The format number of the pickle. One that is newer than this version's raises `pickle.UnpicklingError`.

    Returns
    -------
    object
        An instance with no attributes yet.

    Examples
    --------
    >>> import gpuclf
    >>> type(gpuclf.restore("gpuclf.GaussianNB", 1)) is gpuclf.GaussianNB
    True
    """
    _check_format(format)
    kind = public_class(name)
    if kind is None:
        raise from_newer_version(f"holds a {name}, which this gpuclf lacks")
    return object.__new__(kind)


restore.__module__ = "gpuclf"  # which is what a pickle calls it


def _stored_state(kind: type, state: Any) -> Any:
    """The state in today's format, unless it is so already. A subclass's state that is no dict is its own affair."""
    if not isinstance(state, dict) or STATE_KEY in state:
        return state
    kept = {key: value for key, value in state.items() if not isinstance(getattr(kind, key, None), cached_property)}
    if hasattr(kind, "get_params") or path_of(kind):  # a user's problem may hold records that `move` cannot remake
        kept = {key: move(value, host) for key, value in kept.items()}
    parts = {name: to_plain(kept.pop(key)) for name, key in PARTS.items() if key in kept}
    return kept | {STATE_KEY: {"format": FORMAT, **parts}}


def _loaded_state(kind: type, state: Any) -> Any:
    """The attributes that a state of any format stands for, with None under `STATE_KEY` to say that they are that."""
    if not isinstance(state, dict) or state.get(STATE_KEY, {}) is None:
        return state
    number = state[STATE_KEY]["format"] if STATE_KEY in state else 0
    _check_format(number)
    for older in range(number, FORMAT):
        state = MIGRATIONS[older](kind, state)
    parts = {key: from_plain(state[STATE_KEY][name]) for name, key in PARTS.items() if name in state[STATE_KEY]}
    return state | parts | {STATE_KEY: None}


class Storable:
    """Pickles in the stored format.

    A subclass's own ``__getstate__`` and ``__setstate__`` work whether or not they call these.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, around in (("__getstate__", _storing), ("__setstate__", _loading)):
            if name in vars(cls):
                setattr(cls, name, around(vars(cls)[name]))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        name = public_name(type(self))
        return super().__reduce_ex__(protocol) if name is None else (restore, (name, FORMAT), self.__getstate__())

    def __getstate__(self) -> Any:
        return _stored_state(type(self), super().__getstate__() or {})

    def __setstate__(self, state: Fields) -> None:
        vars(self).update(_loaded_state(type(self), state))
        del vars(self)[STATE_KEY]


def _storing(getstate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(getstate)
    def stored(self: Any) -> Any:
        return _stored_state(type(self), getstate(self))

    return stored


def _loading(setstate: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @wraps(setstate)
    def load(self: Any, state: Any) -> None:
        setstate(self, _loaded_state(type(self), state))
        vars(self).pop(STATE_KEY, None)

    return load
