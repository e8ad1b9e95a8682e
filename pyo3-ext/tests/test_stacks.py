"""Python frames in real recordings."""

from tempfile import TemporaryDirectory

import pytest

from harness import CHAIN, LAUNCH, PERFS, PROGRAMS

SITUATIONS = PROGRAMS / "situations.py"
TO_MAIN = [*CHAIN, "py::<module>:", "Py_BytesMain"]


def test_every_build_of_perf_sees_the_chain_in_its_default_stack_copy(scratch):
    # With libdw, stock perf reads only dumps whose paths start like this.
    with TemporaryDirectory(prefix="jitted-", dir="/tmp") as directory:
        scratch.record(*LAUNCH, SITUATIONS, "plain", stack=8192, JITPERF_DIR=directory)
        scratch.require_chain([*CHAIN, "py::<module>:"], PERFS)


def test_every_build_of_perf_has_only_whole_stacks_through_its_own_inject(scratch):
    with TemporaryDirectory(prefix="jitted-", dir="/tmp") as directory:
        scratch.record(*LAUNCH, SITUATIONS, "plain", stack=32768, JITPERF_DIR=directory)
        scratch.require_chain([*TO_MAIN, " _start"], PERFS, percent=100)


@pytest.mark.parametrize("situation", ["exit", "kill", "forked-child", "forked-parent"])
def test_stacks_are_whole_however_the_process_lives_and_dies(scratch, situation):
    scratch.record(*LAUNCH, SITUATIONS, situation)
    scratch.require_chain(TO_MAIN)


def test_a_deep_stack_shows_every_call(scratch):
    scratch.record(*LAUNCH, SITUATIONS, "deep", stack=65528)
    scratch.require_chain([*TO_MAIN[:2], *["py::descend:"] * 41, *TO_MAIN[2:]])


def test_threads_are_covered(scratch):
    scratch.record(*LAUNCH, SITUATIONS, "thread")
    scratch.require_chain([*CHAIN, "_bootstrap:"])


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool_workers_are_covered(scratch, method):
    scratch.record(*LAUNCH, SITUATIONS, method, stack=49152)
    # With libunwind, stock perf loses half of all programs that start a copy of themselves.
    builds = PERFS[:1] if method == "fork" else []
    scratch.require_chain([*CHAIN, "py::worker:", "_bootstrap:"], builds)


def test_a_frame_has_its_file_and_first_line(scratch):
    scratch.record(*LAUNCH, SITUATIONS, "plain")
    line = SITUATIONS.read_text().splitlines().index("def wl_inner():") + 1
    stacks = scratch.stacks(stock=True)
    assert any(frame.endswith(f" py::wl_inner:{SITUATIONS}") for stack in stacks for frame in stack)
    [load] = [load for load in scratch.records("load") if load["name"].startswith("py::wl_inner:")]
    [elf] = scratch.root.glob(f"jitted-*/jitted-*-{load['code_index']}.so")
    assert scratch.succeed("addr2line", "-e", elf, "-j", ".text", "4").stdout == f"{SITUATIONS}:{line}\n"
