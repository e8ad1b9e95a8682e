"""The code in the manual and the example."""

import re

import pytest

from harness import PROJECT


def snippets_in(root):
    return re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)


SNIPPETS = snippets_in(PROJECT)


@pytest.mark.parametrize(("snippet", "name"), list(zip(SNIPPETS, ["py::work:", "kernel"])), ids=len)
def test_the_manual(scratch, snippet, name):
    assert len(SNIPPETS) == 2
    scratch.python(snippet)
    assert any(logged.startswith(name) for logged in scratch.names())


def test_the_example(scratch):
    scratch.record(PROJECT / "examples/python/countdown.py")
    scratch.require_chain([" countdown", "py::run:", "Py_BytesMain"])


def test_the_manual_of_the_second_release(scratch):
    scratch.succeed("tar", "xf", PROJECT / "tests/fixtures/0.2.0/examples.tar.gz")
    for snippet in snippets_in(scratch.root):
        scratch.python(snippet)
    assert all(any(logged.startswith(name) for logged in scratch.names()) for name in ["py::work:", "kernel"])


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_example_of_a_release(scratch, release):
    scratch.succeed("tar", "xf", PROJECT / f"tests/fixtures/{release}/examples.tar.gz")
    scratch.record(scratch.root / "examples/python/countdown.py")
    scratch.require_chain([" countdown", "py::run:", "Py_BytesMain"])
