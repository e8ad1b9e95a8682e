"""Names, lines, inlines and unwinding for JIT code in gdb and LLDB, from the jitdump of a process or a core.

`jitperf gdb` and `jitperf lldb` load this by themselves. By hand, with `jitperf` in PATH:

    (gdb) source jitperf_debugger.py
    (lldb) command script import jitperf_debugger.py

At each stop it loads the functions that the stacks point into. `jit-load TEXT` also loads those whose
name or file has that text, so that they take breakpoints. It has the options `--dump FILE` and `--symfs DIR`.
"""

from __future__ import annotations

import importlib
import os
import pathlib
import re
import shlex
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterable
from typing import Any, Callable

CHUNK = 4096
LARGEST_STACK = 16 << 20


class Symbols:
    """The file of JIT functions that the debugger has loaded."""

    def __init__(self) -> None:
        self.folder: tempfile.TemporaryDirectory[str] | None = None
        self.arguments: list[str] = []
        self.path: str | None = None
        self.contents = b""
        self.said: set[str] = set()
        self.without_rules: set[int] = set()
        self.interpreted: dict[int, str] = {}

    def update(
        self,
        debuggee: list[str],
        stacks: bytes,
        load: Callable[[str], object],
        unload: Callable[[str], object],
    ) -> None:
        # A debugger remembers a file by its path, so each version has a folder of its own.
        folder = tempfile.TemporaryDirectory(prefix="jitperf-debugger-")
        path = pathlib.Path(folder.name, "jit")
        self.run(["debugger-symbols", *debuggee, "--output", str(path), *self.arguments], stacks)
        contents = path.read_bytes() if path.exists() else self.contents
        if contents == self.contents:
            folder.cleanup()
            return
        self.forget(unload)
        self.folder = folder
        self.path = str(path)
        self.contents = contents
        load(self.path)

    def forget(self, unload: Callable[[str], object]) -> None:
        if self.path:
            unload(self.path)
        self.remove_file()
        self.path = None
        self.contents = b""

    def remove_file(self) -> None:
        if self.folder:
            self.folder.cleanup()
        self.folder = None

    def run(self, arguments: list[str], stacks: bytes) -> None:
        command = [os.environ.get("JITPERF_COMMAND", "jitperf"), *arguments]
        try:
            result = subprocess.run(command, input=stacks, capture_output=True)
        except OSError as error:
            self.say(f"cannot run jitperf: {error}")
            return
        # Each line is an address, and for bytecode its function's name.
        lines = [line.partition(" ") for line in result.stdout.decode(errors="replace").split("\n") if line]
        self.without_rules = {int(address) for address, _, name in lines if not name}
        self.interpreted = {int(address): name for address, _, name in lines if name}
        for message in result.stderr.decode(errors="replace").splitlines():
            self.say(message)

    def say(self, message: str) -> None:
        """Shows each message once, since every stop would repeat it."""
        if message not in self.said:
            self.said.add(message)
            print(f"jitperf: {message}")


symbols = Symbols()


def read_stack(read: Callable[[int, int], bytes | None], pointer: int, registers: Iterable[int]) -> bytes:
    """The registers that may point into code, and then the stack up to the end of its memory."""
    parts = [value.to_bytes(8, "little") for value in registers]
    # After an overflow the pointer is below the stack, so the first chunks may be missing.
    has_begun = False
    start = pointer - pointer % 8
    for end in range(start - start % CHUNK + CHUNK, start + LARGEST_STACK, CHUNK):
        chunk = read(start, end - start)
        if chunk:
            parts.append(chunk)
            has_begun = True
        elif has_begun or end > pointer + 64 * CHUNK:
            break
        start = end
    return b"".join(parts)


def start_in_gdb(gdb: Any) -> None:
    updated_pid = 0

    def quietly(command: str) -> str:
        return str(gdb.execute(command, to_string=True))

    def read(address: int, size: int) -> bytes | None:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except gdb.error:
            return None

    def load(path: str) -> None:
        quietly(f"with confirm off -- add-symbol-file {shlex.quote(path)}")

    def unload(path: str) -> None:
        quietly(f"with confirm off -- remove-symbol-file {shlex.quote(path)}")

    def debuggee() -> list[str]:
        core = re.search(r"core dump file:\s*`(.*)', file type", quietly("info target"))
        return ["--core", core[1]] if core else ["--pid", str(gdb.selected_inferior().pid)]

    def stacks_of_threads() -> bytes:
        stacks = []
        selected = gdb.selected_thread()
        for thread in gdb.selected_inferior().threads():
            if thread.is_stopped():
                thread.switch()
                stacks += [read_stack(read, pointer, registers) for pointer, registers in tops_of_stacks(gdb)]
        selected.switch()
        return b"".join(stacks)

    def update(*_event: object) -> None:
        thread = gdb.selected_thread()
        if thread is None or not thread.is_stopped():
            return
        was_nameless = gdb.newest_frame().name() is None
        symbols.update(debuggee(), stacks_of_threads(), load, unload)
        gdb.invalidate_cached_frames()
        # gdb has shown the stop already, as `?? ()`.
        if was_nameless and gdb.newest_frame().name() is not None:
            gdb.execute("frame")

    def update_once(*_event: object) -> None:
        """No stop is announced for a core, or for a process that gdb had before the script."""
        nonlocal updated_pid
        if gdb.selected_inferior().pid != updated_pid and gdb.selected_thread() is not None:
            updated_pid = gdb.selected_inferior().pid
            update()

    class JitLoad(gdb.Command):  # type: ignore[misc]
        """jit-load [TEXT] [--dump FILE] [--symfs DIR]: loads JIT functions by their names or files."""

        def invoke(self, argument: str, _from_terminal: bool) -> None:
            symbols.arguments += shlex.split(argument)
            update()

    JitLoad("jit-load", gdb.COMMAND_FILES)
    follow_frame_pointers(gdb)
    name_interpreted_frames(gdb, read)
    gdb.events.stop.connect(update)
    gdb.events.exited.connect(lambda _event: symbols.forget(unload))
    gdb.events.before_prompt.connect(update_once)
    update_once()


def follow_frame_pointers(gdb: Any) -> None:
    """For code without rules, such as V8's builtins, gdb on x86-64 takes any word for the return address."""
    unwinders = importlib.import_module("gdb.unwinder")

    class ByFramePointer(unwinders.Unwinder):  # type: ignore[misc, name-defined]
        def __call__(self, frame: Any) -> Any:
            if not symbols.without_rules or frame.architecture().name() != "i386:x86-64":
                return None
            pc, sp, fp = map(frame.read_register, ["rip", "rsp", "rbp"])
            if int(pc) not in symbols.without_rules or not 0 <= int(fp) - int(sp) < LARGEST_STACK:
                return None
            record = fp.cast(fp.type.pointer())
            callers_sp = (record + 2).cast(sp.type)
            info = frame.create_unwind_info(types.SimpleNamespace(sp=callers_sp, pc=pc))
            info.add_saved_register("rbp", record[0])
            info.add_saved_register("rip", record[1].cast(pc.type))
            info.add_saved_register("rsp", callers_sp)
            return info

    unwinders.register_unwinder(None, ByFramePointer("jitperf"), replace=True)


def name_interpreted_frames(gdb: Any, read: Callable[[int, int], bytes | None]) -> None:
    """V8's interpreted frames all run one builtin. Each points to its bytecode, which has been logged."""
    bytecode_slot = 32
    decorators = importlib.import_module("gdb.FrameDecorator")

    class Named(decorators.FrameDecorator):  # type: ignore[misc, name-defined]
        def function(self) -> Any:
            frame = self.inferior_frame()
            if "InterpreterEntryTrampoline" not in (frame.name() or ""):
                return super().function()
            register = "rbp" if frame.architecture().name() == "i386:x86-64" else "x29"
            pointer = read(int(frame.read_register(register)) - bytecode_slot, 8) or b""
            return symbols.interpreted.get(int.from_bytes(pointer, "little")) or super().function()

    class Filter:
        name = "jitperf"
        priority = 100

        @property
        def enabled(self) -> bool:
            return bool(symbols.interpreted)

        def filter(self, frames: Iterable[Any]) -> Iterable[Any]:
            return map(Named, frames)

    gdb.frame_filters[Filter.name] = Filter()


def tops_of_stacks(gdb: Any) -> list[tuple[int, list[int]]]:
    """For the selected thread, each stack pointer with the addresses of its innermost frames.

    A signal's handler may run on a stack of its own.
    """
    most_frames = 64
    tops = []
    frame = gdb.newest_frame()
    is_top = True
    try:
        for _ in range(most_frames):
            older = frame.older()
            if is_top:
                tops.append(
                    (int(frame.read_register("sp")) % 2**64, [frame.pc(), older.pc() if older else 0])
                )
            if older is None:
                break
            is_top = frame.type() == gdb.SIGTRAMP_FRAME
            frame = older
    except gdb.error:
        pass
    return tops


def core_of_lldb(process: Any) -> str | None:
    """LLDB before version 18 does not tell the path, but has the file mapped or among its arguments."""
    if hasattr(process, "GetCoreFile"):
        return str(process.GetCoreFile().fullpath)
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = [line.split(maxsplit=5)[-1].rstrip("\n") for line in maps]
    with open("/proc/self/cmdline", errors="surrogateescape") as arguments:
        paths += arguments.read().split("\0")
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        with open(path, "rb") as file:
            header = file.read(18)
        if header.startswith(b"\x7fELF") and header[16:] == b"\4\0":
            return path
    return None


def update_in_lldb(target: Any) -> None:
    lldb = sys.modules["lldb"]
    process = target.GetProcess()
    if not process.IsValid() or process.GetNumThreads() == 0:
        return

    def read(address: int, size: int) -> bytes | None:
        chunk: bytes | None = process.ReadMemory(address, size, lldb.SBError())
        return chunk

    def load(path: str) -> None:
        module = target.AddModule(path, None, None)
        target.SetModuleLoadAddress(module, 0)
        # This makes LLDB find the debug info while the file is there.
        module.GetNumCompileUnits()

    def unload(path: str) -> None:
        module = target.FindModule(lldb.SBFileSpec(path))
        target.ClearModuleLoadAddress(module)
        target.RemoveModule(module)

    debuggee = ["--pid", str(process.GetProcessID())]
    if process.GetPluginName() == "elf-core":
        core = core_of_lldb(process)
        if core is None:
            symbols.say("this LLDB does not tell which core it has opened; give the core on its command line")
            return
        debuggee = ["--core", core]
    stacks = []
    for thread in process:
        frame = thread.GetFrameAtIndex(0)
        link = frame.FindRegister("lr").GetValueAsUnsigned()
        stacks.append(read_stack(read, frame.GetSP(), [frame.GetPC(), link]))
    symbols.update(debuggee, b"".join(stacks), load, unload)
    # LLDB has all of the file in memory now, and it runs nothing of ours when it exits.
    symbols.remove_file()


def jit_load_in_lldb(debugger: Any, argument: str, _result: Any, _variables: Any) -> None:
    """jit-load [TEXT] [--dump FILE] [--symfs DIR]: loads JIT functions by their names or files."""
    symbols.arguments += shlex.split(argument)
    update_in_lldb(debugger.GetSelectedTarget())


def start_in_lldb(debugger: Any) -> None:
    debugger.HandleCommand(f"command script add -f {__name__}.jit_load_in_lldb jit-load")
    debugger.HandleCommand("target stop-hook add -o jit-load")
    update_in_lldb(debugger.GetSelectedTarget())


def __lldb_init_module(debugger: Any, _variables: Any) -> None:
    start_in_lldb(debugger)


if "gdb" in sys.modules:
    start_in_gdb(sys.modules["gdb"])
