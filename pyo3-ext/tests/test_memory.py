"""Code objects that are made and dropped without end."""

from harness import CHAIN, LAUNCH, PROGRAMS

CHURN = """
import gc
template = compile("0", "", "eval")
def churn(start, stop):
    for i in range(start, stop):
        eval(template.replace(co_firstlineno=i + 1))
        if i % 2000 == 0: gc.collect()  # Free-threaded builds free code objects only then.
def executable_blocks():
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if " r-xp " in line and len(line.split()) == 5]
    return [int(end, 16) - int(start, 16) for start, end in ranges]
"""


def test_the_same_source_is_logged_once(scratch):
    scratch.python("for _ in range(1000): exec('def again(): pass\\nagain()')", *LAUNCH)
    assert scratch.names().count("py::again:<string>") == 1


def test_a_new_code_object_at_an_old_address_has_its_own_name(scratch):
    scratch.python("for i in range(1000): eval(compile('0', f'file{i}', 'eval'))", *LAUNCH)
    assert {f"py::<module>:file{i}" for i in range(1000)} <= set(scratch.names())


def test_trampolines_are_reused_late_and_their_blocks_stay_apart(scratch):
    source = """
churn(0, 50_000)
early = executable_blocks()
churn(50_000, 80_000)
full = executable_blocks()
churn(80_000, 160_000)
assert len(early) < len(full) == len(executable_blocks()), (early, full)
assert set(full) == {64 << 10}
"""
    scratch.python(CHURN + source, *LAUNCH)


def test_a_reused_trampoline_shows_its_new_name(scratch):
    source = f"import sys; sys.path.append({str(PROGRAMS)!r}); import situations\n{CHURN}"
    scratch.record(*LAUNCH, scratch.write("main.py", source + "churn(0, 70_000); situations.wl_outer()"))
    # Stock perf would take a minute to write a file for each function.
    scratch.require_chain([*CHAIN, "py::<module>:"], stock_builds=[])
