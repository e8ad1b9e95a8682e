"""CPython's own tests, with and without the launcher.

JITPERF_SUITE_PYTHON names an interpreter of the version under test that ships the `test` package.
"""

import os
import re
import sys

import pytest

from harness import LAUNCH

SUITES = """generators yield_from coroutines asyncgen exceptions raise frame
            threading thread threading_local sys_settrace sys_setprofile trace""".split()
SUITES += ["monitoring"] if sys.version_info >= (3, 12) else []
# Any frame hook changes some events that these expect, so CPython's own hook is the yardstick.
CHANGED_BY_HOOKS = ["sys_settrace", "monitoring"] if sys.version_info >= (3, 12) else []


def outcome(scratch, *command):
    result = scratch.finish(*command, timeout=1800)
    ran = re.search(r"^Ran (\d+) tests?", result.stderr, re.MULTILINE)
    assert ran and int(ran[1]) > 1, result.stderr[-4000:]
    return ran[1], set(re.findall(r"^(?:FAIL|ERROR): (\w+ \(.*?\))", result.stderr, re.MULTILINE))


@pytest.mark.parametrize("suite", SUITES)
def test_the_same_tests_pass(scratch, suite):
    python = os.environ.get("JITPERF_SUITE_PYTHON", sys.executable)
    command = ["-m", "unittest", f"test.test_{suite}"]
    baseline = ["-X", "perf"] if suite in CHANGED_BY_HOOKS else []
    expected = outcome(scratch, python, *baseline, *command)
    assert outcome(scratch, python, *LAUNCH, *command) == expected
    assert scratch.dumps()
