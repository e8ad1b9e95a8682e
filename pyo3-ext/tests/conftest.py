import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from harness import Scratch


def memory_directory():
    """Stock perf writes a file for each function, and removing those takes seconds on some disks."""
    stats = os.statvfs("/dev/shm")
    usable = stats.f_bavail * stats.f_frsize > 1 << 30 and not stats.f_flag & os.ST_NOEXEC
    return "/dev/shm" if usable else None


@pytest.fixture
def scratch():
    with TemporaryDirectory(prefix="jitperf-test-", dir=memory_directory()) as root:
        yield Scratch(Path(root).resolve())
