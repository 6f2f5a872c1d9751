"""Finding a flag by name."""

import inspect
from difflib import get_close_matches

from gpuclf.flags.base import Flag
from gpuclf.flags.designs import Canton, Czech, Japan, Norway, Poland, Quartered, Saltire, Stripes
from gpuclf.flags.dotted import find_subclass

_BUILT_IN: dict[str, type[Flag]] = {
    kind.__name__.lower(): kind for kind in (Czech, Norway, Poland, Quartered, Japan, Saltire, Stripes, Canton)
}


def flag_names() -> list[str]:
    """The names of the built-in flags."""
    return list(_BUILT_IN)


def flag(name: str, noise: float = 0.1, extra_features: int = 0) -> Flag:
    """A built-in flag by its name, in any case, or your own `Flag` subclass by its dotted path."""
    if not isinstance(name, str):
        raise ValueError(f"A flag's name must be text, such as 'norway'; got {name!r}.")
    name = name.strip()
    kind = _imported(name) if "." in name else _built_in(name)
    return kind(noise=noise, extra_features=extra_features)


def _built_in(name: str) -> type[Flag]:
    if name.lower() in _BUILT_IN:
        return _BUILT_IN[name.lower()]
    hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name.lower(), _BUILT_IN, n=1))
    raise ValueError(
        f"Unknown flag {name!r}.{hint} The flags are {', '.join(_BUILT_IN)}, or the dotted path of a Flag subclass."
    )


def _imported(path: str) -> type[Flag]:
    kind = find_subclass(path, Flag, "a flag")  # type: ignore[type-abstract]
    if inspect.isabstract(kind):
        raise ValueError(f"The flag {path!r} must define {' and '.join(sorted(kind.__abstractmethods__))}.")
    return kind
