"""Installs that compile everything, minutes each: scripts/test-python 3.13 -- pyo3-ext/tests/slow"""

import sys

from harness import PROJECT
from packaging_checks import build, check_install


def test_the_source_distribution(scratch):
    build(scratch, sys.executable, "-m", "build", "--sdist", "--outdir", "dist", PROJECT)
    [sdist] = scratch.root.glob("dist/jitperf-*.tar.gz")
    check_install(scratch, sdist, CARGO_TARGET_DIR=None)


def test_a_git_url(scratch):
    check_install(scratch, f"git+{PROJECT.as_uri()}", CARGO_TARGET_DIR=None)
