"""The code in the manual and the example."""

import re

import pytest

from harness import PROJECT

SNIPPETS = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(("snippet", "name"), list(zip(SNIPPETS, ["py::work:", "kernel"])), ids=len)
def test_the_manual(scratch, snippet, name):
    assert len(SNIPPETS) == 2
    scratch.python(snippet)
    assert any(logged.startswith(name) for logged in scratch.names())


def test_the_example(scratch):
    scratch.record(PROJECT / "examples/python/countdown.py")
    scratch.require_chain([" countdown", "py::run:", "Py_BytesMain"])


def test_the_example_of_the_first_release(scratch):
    scratch.succeed("tar", "xf", PROJECT / "tests/fixtures/0.1.0/examples.tar.gz")
    scratch.record(scratch.root / "examples/python/countdown.py")
    scratch.require_chain([" countdown", "py::run:", "Py_BytesMain"])
