from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from harness import Scratch


@pytest.fixture
def scratch():
    # Stock perf with libdw reads only dumps whose paths start like the second one.
    with (
        TemporaryDirectory(prefix="jitperf-test-") as root,
        TemporaryDirectory(prefix="/tmp/jitted-test-") as dumps,
    ):
        yield Scratch(Path(root).resolve(), Path(dumps))
