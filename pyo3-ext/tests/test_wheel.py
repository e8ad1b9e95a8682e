"""The wheel, built with the checkout's own target directory. slow/ has the builds from nothing."""

import sys
from pathlib import Path

import pytest

from harness import PROJECT
from packaging_checks import build, check_install


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it builds pyo3 again, so one version must do")
def test_the_wheel_carries_the_extension_the_command_the_shim_and_the_header(scratch):
    path = f"{Path(sys.executable).parent}:{scratch.env['PATH']}"
    build(scratch, sys.executable, "-m", "pip", "wheel", "--no-build-isolation", PROJECT, PATH=path)
    [wheel] = scratch.root.glob("jitperf-*.whl")
    check_install(scratch, wheel)
