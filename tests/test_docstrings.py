"""``help()`` is enough: every public name explains its parameters, its result and its attributes, with an example."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys
from functools import cached_property

import matplotlib
import matplotlib.pyplot as plt
import pytest
from sklearn.utils.metaestimators import available_if

from gpuclf.docstrings import documented

MODULES = ["gpuclf", *(f"gpuclf.{name}" for name in ("catalogue", "flags", "metrics", "plot", "problems", "sweep"))]
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)\n +\S", re.MULTILINE)  # a line at the margin, with an indented description under it


def exports():
    """Each public class and function, under the first name that it has."""
    names = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                names.setdefault(value, f"{module.__name__}.{name}")
    return {name: value for value, name in names.items()}


def own_members(cls):
    """The public members that a class has from gpuclf, with the class that defines each."""
    owners = {name: base for base in reversed(cls.__mro__) for name in vars(base) if not name.startswith("_")}
    return {name: base for name, base in owners.items() if base.__module__.startswith("gpuclf.")}


def methods(classes):
    """Each public method, once however many classes inherit it. scikit-learn adds some of its own to each class."""
    members = {f"{base.__name__}.{name}": getattr(base, name) for c in classes for name, base in own_members(c).items()}
    return {
        name: member
        for name, member in members.items()
        if (inspect.isfunction(member) or inspect.ismethod(member)) and member.__module__.startswith("gpuclf.")
    }


EXPORTS = exports()
CLASSES = {name: value for name, value in EXPORTS.items() if inspect.isclass(value)}
CALLABLES = EXPORTS | methods(CLASSES.values())
WITH_EXAMPLES = EXPORTS | {name: value for name, value in CALLABLES.items() if ">>>" in (value.__doc__ or "")}


def sections(value):
    """The text under each heading of a NumPy-style docstring. What comes before the first is under ``""``."""
    parts = ["", *HEADING.split(inspect.getdoc(value) or "")]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def explained(value, heading):
    """The names that a section describes, in order. One entry may describe several, as ``a, b : type``."""
    entries = ENTRY.findall(sections(value).get(heading, ""))
    return [name.strip("\\* ") for entry in entries for name in entry.partition(" : ")[0].split(",")]


def parameters(value):
    if inspect.isclass(value) and not inspect.isfunction(value.__init__):
        return []  # such as an exception
    return [name for name in inspect.signature(value).parameters if name != "self"]


@pytest.mark.parametrize("name", CALLABLES)
def test_a_docstring_has_a_summary_and_explains_each_parameter_and_the_result(name):
    value = CALLABLES[name]
    assert sections(value)[""].strip()
    assert not re.search(r"^ *\$\w+$", inspect.getdoc(value), re.MULTILINE), "it lacks @documented"
    assert sorted(explained(value, "Parameters")) == sorted(parameters(value))
    if not inspect.isclass(value) and inspect.signature(value).return_annotation not in (None, "None"):
        assert explained(value, "Returns") or explained(value, "Yields"), "it needs a Returns section"


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_explains_each_fitted_attribute_and_property(name):
    cls = CLASSES[name]
    listed, members = explained(cls, "Attributes"), own_members(cls)
    annotated = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    fitted = {name for name in [*members, *annotated] if name.endswith("_") and not name.startswith("_")}
    bare = {n for n in members if isinstance(p := getattr(cls, n), property | cached_property) and not p.__doc__}
    assert sorted((fitted | bare) - set(listed)) == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    value, report = WITH_EXAMPLES[name], []
    assert ">>>" in sections(value).get("Examples", ""), "it needs an Examples section"
    # The scope starts empty, so an example imports all that it uses.
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(value), {}, name, None, None)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(example, out=report.append, clear_globs=False)
    plt.close("all")
    if outcome.failed:
        pytest.fail("".join(report), pytrace=False)
    # Attributes that a fit assigns show only on an instance.
    for instance in (made for made in example.globs.values() if type(made) is value):
        assigned = {name for name in vars(instance) if name.endswith("_") and not name.startswith("_")}
        assert sorted(assigned - set(explained(value, "Attributes"))) == []


def test_a_family_s_descriptions_come_before_the_common_ones_and_may_nest():
    family = {"n_jobs": "n_jobs : int\n    Ours.", "both": "\n    $n_jobs\n    $y\n"}

    @documented(family)
    def function():
        """Costs $5 in {braces}.

        Parameters
        ----------
        $both
        """

    assert inspect.getdoc(function).startswith("Costs $5 in {braces}.")
    assert sections(function)["Parameters"].startswith("n_jobs : int\n    Ours.\ny : array-like")


def test_decorating_a_class_fills_its_methods_however_they_are_wrapped():
    @documented({"word": "Filled."})
    class Example:
        def plain(self):
            """
            $word
            """

        @classmethod
        def on_class(cls):
            """
            $word
            """

        @available_if(lambda self: True)
        def optional(self):
            """
            $word
            """

    assert [inspect.getdoc(getattr(Example(), name)) for name in ("plain", "on_class", "optional")] == ["Filled."] * 3


def test_an_unknown_description_fails_at_import():
    with pytest.raises(KeyError, match="random_sate"):
        documented()(type("Example", (), {"__doc__": "$random_sate"}))


def test_the_decorator_works_without_docstrings_and_imports_nothing_heavy():
    program = (
        "import sys; from gpuclf.docstrings import documented\n"
        "@documented()\nclass A:\n '$X'\n def f(self): '$X'\n"
        "print(A.__doc__, 'numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-OO", "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["None", "False"]
