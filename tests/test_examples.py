"""Every public call documents its parameters and has an example, and the examples run.

Each runs in a folder with the store `features`, and with the tiny models `./bert`, `./albert` and `./gpt2`.
"""

import doctest
import inspect
import re
import shutil
from importlib import import_module

import pytest
from released import made_up_atlas

from probestore import Store
from probestore.analysis.methods.structural import StructuralProbe

PUBLIC_MODULES = ("", ".api", ".analysis", ".analysis.methods", ".reports.charts")


def public_objects():
    """Return the public functions and classes, and the methods of `Store`, by name."""
    objects = {"StructuralProbe": StructuralProbe}
    for suffix in PUBLIC_MODULES:
        module = import_module(f"probestore{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            if (inspect.isfunction(value) or inspect.isclass(value)) and value not in objects.values():
                objects[f"{module.__name__.rpartition('.')[2]}.{name}"] = value
    for name, method in inspect.getmembers(Store, inspect.isfunction):
        if not name.startswith("_"):
            objects[f"Store.{name}"] = method
    return objects


PUBLIC = public_objects()
CALLS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]


def examples_of(name):
    """Return the doctests of a public object, with those of a class's own methods."""
    return [test for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}) if test.examples]


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_documents_each_parameter_and_has_an_example(name):
    docstring = inspect.getdoc(PUBLIC[name])
    section = re.split(r"\n\w+\n-{3,}\n", docstring.partition("Parameters\n----------\n")[2])[0]
    documented = set()
    for line in section.splitlines():
        if line[:1].strip():
            documented.update(word.strip("* ") for word in line.partition(":")[0].split(","))
    assert documented == set(inspect.signature(PUBLIC[name]).parameters) - {"self"}
    assert examples_of(name)


@pytest.mark.parametrize("name", [name for name in PUBLIC if examples_of(name)])
def test_the_examples_run(name, studied, tiny, tmp_path):
    tests = examples_of(name)
    source = "".join(test.docstring for test in tests)
    if re.search(r"\bapi\.", source):  # It may write to the store.
        shutil.copytree(studied, tmp_path / "features")
    else:
        (tmp_path / "features").symlink_to(studied)
    for architecture in ("bert", "albert", "gpt2"):
        if f"./{architecture}" in source:
            shutil.copytree(tiny(architecture), tmp_path / architecture)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    with made_up_atlas():
        failures = sum(runner.run(test, out=report.append).failed for test in tests)
    assert failures == 0, "".join(report)
