//! The files for debuggers, as gdb and LLDB see them.

use std::fs;
use std::path::Path;
use std::process::Command;

use jitperf_cfi::{Cpu, Rules, Step, Unwind};
use jitperf_genelf::{ElfFunction, ElfTarget, Error, InlineFrame, InlineTree, write_for_debugger};

/// Puts `sub rsp, 24; call rdi; ud2` at three addresses. The second calls the first, and the third the second.
const PROGRAM: &str = r#"
#include <string.h>
#include <sys/mman.h>
static void call(long address, void (*callee)(void)) { ((void (*)(void (*)(void)))address)(callee); }
static void crash(void) { __builtin_trap(); }
static void second(void) { call(0x10000000, crash); }
static void third(void) { call(0x10000008, second); }
int main(void) {
    long addresses[] = {0x10000000, 0x10000008, 0x7ffff8100000};
    for (int i = 0; i < 3; i++) {
        if (i != 1)
            mmap((void *)addresses[i], 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        memcpy((void *)addresses[i], "\x48\x83\xec\x18\xff\xd7\x0f\x0b", 8);
    }
    call(addresses[2], third);
}
"#;

fn target() -> ElfTarget {
    ElfTarget::new(Cpu::X86_64.elf_machine(), false)
}

fn run(directory: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(directory).output().unwrap();
    assert_ne!(output.status.code(), Some(127), "{command}: run scripts/install-tools");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn both_debuggers_show_the_whole_stack_though_other_code_lies_between_a_files_functions() {
    let directory = tempfile::tempdir().unwrap();
    let rules = Rules::new(Cpu::X86_64, &Unwind::Steps(&[(4, Step::Alloc(24))]), &[0; 8], 0).unwrap();
    let tree = |name, line| {
        let mut tree = InlineTree::default();
        tree.push(0, [InlineFrame::new(name, "a.lox", line)]);
        tree.push(
            4,
            [InlineFrame::new("inlined", "b.lox", line + 2), InlineFrame::new(name, "a.lox", line + 1)],
        );
        tree
    };
    let trees = [tree("low", 10), tree("between", 20), tree("high", 30)];
    let function =
        |name, address, tree| ElfFunction::without_code(name, 8).at(address).rules(&rules).inlines(tree);
    // The program and its libraries lie between these functions as well.
    let around = [
        function("unused", 0x0fff_0000, &trees[0]),
        function("low", 0x1000_0000, &trees[0]),
        function("unused", 0x1000_0010, &trees[0]),
        function("high", 0x7fff_f810_0000, &trees[2]),
    ];
    let between = [function("between", 0x1000_0008, &trees[1])];
    fs::write(directory.path().join("around.so"), write_for_debugger(target(), &around).unwrap()).unwrap();
    fs::write(directory.path().join("between.so"), write_for_debugger(target(), &between).unwrap()).unwrap();
    fs::write(directory.path().join("vm.c"), PROGRAM).unwrap();
    assert_eq!(run(directory.path(), "gcc -g -o vm vm.c && llvm-dwarfdump --verify --quiet around.so"), "");

    let gdb =
        "gdb -nx -batch -ex run -ex 'add-symbol-file between.so' -ex 'add-symbol-file around.so' -ex bt ./vm";
    let load =
        |file| format!("-k 'target modules add {file}' -k 'target modules load --file {file} --slide 0'");
    let lldb =
        format!("lldb -x -b -o run {} {} -k bt -k kill -k quit ./vm", load("between.so"), load("around.so"));
    let expected = [
        ("crash", "vm.c:5"),
        ("inlined", "b.lox:12"),
        ("low", "a.lox:11"),
        ("call", "vm.c:4"),
        ("second", "vm.c:6"),
        ("inlined", "b.lox:22"),
        ("between", "a.lox:21"),
        ("call", "vm.c:4"),
        ("third", "vm.c:7"),
        ("inlined", "b.lox:32"),
        ("high", "a.lox:31"),
        ("call", "vm.c:4"),
        ("main", "vm.c:15"),
    ];
    for command in [gdb, &lldb] {
        let printed = run(directory.path(), &format!("timeout 60 {command}"));
        let stack = &printed[printed.rfind("#0").expect(&printed)..];
        let frames: Vec<_> = stack.lines().filter(|line| line.contains('#')).collect();
        assert!(frames.len() >= expected.len(), "{printed}");
        for (frame, (name, place)) in frames.iter().zip(expected) {
            assert!(frame.contains(name) && frame.contains(place), "{name} at {place}:\n{printed}");
        }
    }
}

#[test]
fn a_file_may_have_more_sections_than_the_header_can_count() {
    let directory = tempfile::tempdir().unwrap();
    let names: Vec<_> = (1..=66_000).map(|number| format!("f{number}")).collect();
    let functions: Vec<_> = names
        .iter()
        .zip(1..)
        .map(|(name, number)| ElfFunction::without_code(name, 8).at(number << 12))
        .collect();
    fs::write(directory.path().join("f.so"), write_for_debugger(target(), &functions).unwrap()).unwrap();
    let last = run(directory.path(), "readelf -sW f.so | tail -1");
    assert!(last.ends_with(" 66000 f66000\n"), "{last}");
}

#[test]
fn impossible_addresses_are_refused() {
    let function = ElfFunction::without_code("f", 8);
    assert_eq!(write_for_debugger(target(), &[function.at(16), function.at(23)]), Err(Error::Overlap));
    assert_eq!(write_for_debugger(target(), &[function.at(u64::MAX - 4)]), Err(Error::TooLarge));
    let i686 = ElfTarget::new(Cpu::I686.elf_machine(), false);
    assert_eq!(write_for_debugger(i686, &[function.at(1 << 32)]), Err(Error::TooLarge));
}
