"""The manual's examples run, and the docstrings describe the real signatures."""

import dataclasses
import inspect
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString

import skreject
from skreject import datasets, metrics, rejectors
from tests.contract.models import CLASSES, fitted

ROOT = Path(__file__).parents[1]
# A block of code, and its output if that comes next.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d+(?:\.\d+)?")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text("utf-8")
]


def assert_similar(printed, shown):
    """The same words, and numbers within 15% or one in the last digit: libraries' seeds drift."""
    assert NUMBER.sub("#", printed) == NUMBER.sub("#", shown)
    for found, expected in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        digit = 0.1 ** len(expected.partition(".")[2])
        assert float(found) == pytest.approx(float(expected), rel=0.15, abs=1.01 * digit), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python")
    for example in examples:
        code, shown = example.groups()
        # The blank lines make a traceback point into the page.
        padding = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(padding + code, page, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown is not None:
            assert_similar(printed, shown)
    plt.close("all")


def public_callables():
    for module in (skreject, datasets, metrics, rejectors):
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.isfunction(thing):
                yield name, thing
            elif thing is skreject.Decision or dataclasses.is_dataclass(thing):
                # Users are handed these, and never build one.
                yield from public_methods(thing)
            elif inspect.isclass(thing) and not issubclass(thing, Warning):
                yield name, thing
                # A rule's hooks are described once, on the base class.
                if rejectors.Rejector not in thing.__bases__:
                    yield from public_methods(thing)


def public_methods(cls):
    for name, method in inspect.getmembers(cls, callable):
        if not name.startswith("_") and getattr(method, "__module__", "").startswith("skreject"):
            yield f"{cls.__name__}.{name}", method


CALLABLES = dict(public_callables())


def documented(thing, section):
    entries = NumpyDocString(inspect.getdoc(thing))[section]
    return {name.strip("* "): entry.type for entry in entries for name in entry.name.split(",")}


@pytest.mark.parametrize("name", CALLABLES)
def test_documented_parameters_are_the_real_ones(name):
    real = dict(inspect.signature(CALLABLES[name]).parameters)
    real.pop("self", None)
    described = documented(CALLABLES[name], "Parameters")
    assert list(described) == list(real)
    for key, parameter in real.items():
        _, _, default = described[key].partition("default=")
        assert (eval(default) if default else parameter.empty) == parameter.default, key


@pytest.mark.parametrize("name", CLASSES)
def test_documented_attributes_are_the_real_ones(name):
    model = fitted(name)
    real = {key for key in dir(model) if key.endswith("_") and not key.startswith("_")}
    assert set(documented(type(model), "Attributes")) == real | {"feature_names_in_"}
