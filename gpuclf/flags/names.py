"""Finding a flag by name."""

import inspect
from difflib import get_close_matches

from gpuclf.docstrings import documented
from gpuclf.flags.base import Flag
from gpuclf.flags.descriptions import FLAGS
from gpuclf.flags.designs import Canton, Czech, Japan, Norway, Poland, Quartered, Saltire, Stripes
from gpuclf.flags.dotted import find_subclass

_BUILT_IN: dict[str, type[Flag]] = {
    kind.__name__.lower(): kind for kind in (Czech, Norway, Poland, Quartered, Japan, Saltire, Stripes, Canton)
}


def flag_names() -> list[str]:
    """The names of the built-in flags.

    Returns
    -------
    list of str
        Names that `flag` and a sweep file take.

    Examples
    --------
    >>> from gpuclf.flags import flag_names
    >>> flag_names()
    ['czech', 'norway', 'poland', 'quartered', 'japan', 'saltire', 'stripes', 'canton']
    """
    return list(_BUILT_IN)


@documented(FLAGS)
def flag(name: str, noise: float = 0.1, extra_features: int = 0) -> Flag:
    """A classification problem whose Bayes rule is known exactly, by its name.

    Parameters
    ----------
    name : str
        One of `gpuclf.flags.flag_names`, in any case, or the dotted path of your own `Flag` subclass.
    $parameters

    Returns
    -------
    Flag
        It draws samples, and knows their posterior.

    Examples
    --------
    >>> import gpuclf
    >>> flag = gpuclf.flag("norway", noise=0.1)
    >>> X, y = flag.sample(1000, seed=0)
    >>> X.shape, flag.class_names
    ((1000, 2), ('red', 'white', 'navy'))
    >>> round(flag.bayes_accuracy(), 3)
    0.788
    """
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
