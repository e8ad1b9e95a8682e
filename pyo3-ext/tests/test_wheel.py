"""The wheel, built unoptimised and beside the interpreter's environment, which outlives the checkout.

slow/ has the real builds from nothing.
"""

import sys
from pathlib import Path

import pytest

from harness import PROJECT
from packaging_checks import build, check_install


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it builds pyo3 again, so one version must do")
def test_the_wheel_carries_the_extension_the_command_the_shim_and_the_header(scratch):
    path = f"{Path(sys.executable).parent}:{scratch.env['PATH']}"
    quick = {"CARGO_TARGET_DIR": f"{sys.prefix}/wheel-target", "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0"}
    build(scratch, sys.executable, "-m", "pip", "wheel", "--no-build-isolation", PROJECT, PATH=path, **quick)
    [wheel] = scratch.root.glob("jitperf-*.whl")
    check_install(scratch, wheel)
