//! The files, as elfutils, binutils, gdb and gimli see them.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use jitperf_cfi::eh_frame::Table;
use jitperf_cfi::{Cpu, Rules, Step, Unwind};
use jitperf_genelf::{Elf, ElfFunction, ElfTarget, Error, InlineFrame, InlineTree, LayoutStyle, Line, write};
use object::{Object, ObjectSection, ObjectSymbol};

const X86_64: Cpu = Cpu::X86_64;

fn build(cpu: Cpu, function: ElfFunction<'_>) -> Elf {
    write(ElfTarget::new(cpu.elf_machine(), false), &[function], LayoutStyle::Ordinary).unwrap()
}

fn run(directory: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(directory).output().unwrap();
    assert_ne!(output.status.code(), Some(127), "{command}: run scripts/install-tools");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stderr.is_empty(), "{command}: {stdout:.2000}{stderr}");
    stdout
}

fn three_lines() -> [Line<'static>; 3] {
    [(0, "a.lox", 3), (4, "lib/b.lox", 900), (11, "a.lox", 5)].map(|(offset, file, line)| Line {
        offset,
        file: file.into(),
        line,
    })
}

#[test]
fn the_fde_covers_exactly_the_code() {
    let directory = tempfile::tempdir().unwrap();
    let (mut names, mut expected) = (String::new(), Vec::new());
    for (cpu, big_endian) in
        [(X86_64, false), (Cpu::I686, false), (Cpu::Aarch64, false), (Cpu::Aarch64, true)]
    {
        for size in 1..=64 {
            let (code, lines) = (vec![0x90; size], three_lines());
            let rules =
                Rules::new(cpu, &Unwind::Steps(&[(size as u32 / 2, Step::Alloc(16))]), &code, 0).unwrap();
            let function = ElfFunction::new("f", &code).rules(&rules).lines(&lines[..size % 4]);
            let elf =
                write(ElfTarget::new(cpu.elf_machine(), big_endian), &[function], LayoutStyle::Ordinary)
                    .unwrap();
            let name = format!("{}.so", expected.len());
            fs::write(directory.path().join(&name), &elf.bytes).unwrap();
            names += &format!(" {name}");
            expected.push((elf.code_offset, elf.code_offset + size as u64));
        }
    }
    run(directory.path(), &format!("eu-elflint --strict -q {names}"));
    let frames = run(directory.path(), &format!("readelf --debug-dump=frames {names}"));
    let address = |text| u64::from_str_radix(text, 16).unwrap();
    let ranges = frames.lines().filter_map(|line| line.split_once(" pc=")?.1.split_once(".."));
    assert_eq!(ranges.map(|(start, end)| (address(start), address(end))).collect::<Vec<_>>(), expected);
}

#[test]
fn the_target_alone_decides_machine_class_and_byte_order() {
    let directory = tempfile::tempdir().unwrap();
    for (machine, big_endian, described) in
        [(3, false, "ELF32 little Intel"), (22, true, "ELF64 big IBM"), (40, false, "ELF32 little ARM")]
    {
        let elf = write(
            ElfTarget::new(machine, big_endian),
            &[ElfFunction::new("f", &[0; 8])],
            LayoutStyle::Ordinary,
        )
        .unwrap();
        fs::write(directory.path().join("f.so"), elf.bytes).unwrap();
        let header = run(directory.path(), "eu-elflint --strict -q f.so && readelf -h f.so");
        assert!(described.split(' ').all(|word| header.contains(word)), "{header}");
    }
}

#[test]
fn each_of_a_compilers_five_functions_keeps_its_rules() {
    let directory = tempfile::tempdir().unwrap();
    let define = |n| format!("int f{n}(int (*g)(char *)) {{ char b[{n}00]; return g(b) + g(b + 1); }}\n");
    fs::write(directory.path().join("five.c"), (1..=5).map(define).collect::<String>()).unwrap();
    run(directory.path(), "gcc -O2 -fno-stack-protector -shared -nostdlib -o five.so five.c");
    let bytes = fs::read(directory.path().join("five.so")).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let [text, eh_frame] = [".text", ".eh_frame"].map(|name| library.section_by_name(name).unwrap());
    let table = Unwind::Table(Table::new(eh_frame.data().unwrap(), eh_frame.address()));

    // Each row of the FDE that starts at `start`, as its offset and its CFA.
    let rows = |file: &str, start: u64| -> Vec<(u64, String)> {
        let frames = run(directory.path(), &format!("readelf --debug-dump=frames-interp {file}"));
        let fde = frames.split("\n\n").find(|entry| entry.contains(&format!("pc={start:016x}"))).unwrap();
        let row = |line: &str| {
            Some((
                u64::from_str_radix(line.get(..16)?, 16).ok()? - start,
                line.split_whitespace().nth(1)?.to_owned(),
            ))
        };
        fde.lines().filter_map(row).collect()
    };
    let functions: Vec<_> = library.dynamic_symbols().filter(|symbol| symbol.size() > 0).collect();
    assert_eq!(functions.len(), 5);
    for symbol in functions {
        let code = text.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
        let rules = Rules::new(X86_64, &table, code, symbol.address()).unwrap();
        let elf = build(X86_64, ElfFunction::new(symbol.name().unwrap(), code).rules(&rules));
        fs::write(directory.path().join("f.so"), elf.bytes).unwrap();
        let expected = rows("five.so", symbol.address());
        assert!(expected.len() > 2);
        assert_eq!(rows("f.so", elf.code_offset), expected);
    }
}

#[test]
fn the_build_id_covers_names_rules_and_lines() {
    let code = [0x90; 128];
    let id = |name: &str, step: u32, line: u32| {
        let rules = Rules::new(X86_64, &Unwind::Steps(&[(step, Step::Alloc(8))]), &code, 0).unwrap();
        let lines = [Line { offset: 0, file: "a".into(), line }];
        let [elf, again] =
            [(); 2].map(|()| build(X86_64, ElfFunction::new(name, &code).rules(&rules).lines(&lines)));
        assert_eq!(elf.bytes, again.bytes);
        assert_eq!(object::File::parse(&*elf.bytes).unwrap().build_id().unwrap().unwrap(), elf.build_id);
        elf.build_id
    };
    let ids: HashSet<_> =
        (2..102).flat_map(|n| [id(&format!("f{n}"), 1, 1), id("f", n, 1), id("f", 1, n)]).collect();
    assert_eq!(ids.len(), 300);
}

#[test]
fn every_addr2line_agrees_and_gdb_and_objdump_open_it() {
    let directory = tempfile::tempdir().unwrap();
    let (code, lines) = ([0x90; 12], three_lines());
    let functions = [ElfFunction::new("first", &code), ElfFunction::new("fib", &code).lines(&lines).at(40)];
    let elf = write(ElfTarget::new(X86_64.elf_machine(), false), &functions, LayoutStyle::Ordinary).unwrap();
    fs::write(directory.path().join("f.so"), &elf.bytes).unwrap();
    let addresses = [0, 6, 11].map(|offset| elf.code_offset + 40 + offset);
    let expected = ["./a.lox:3", "./lib/b.lox:900", "./a.lox:5"];
    for tool in ["addr2line", "eu-addr2line"] {
        let printed = run(
            directory.path(),
            &format!("{tool} -e f.so {:#x} {:#x} {:#x}", addresses[0], addresses[1], addresses[2]),
        );
        // As paths, because elfutils repeats the "./".
        assert_eq!(printed.lines().map(Path::new).collect::<Vec<_>>(), expected.map(Path::new), "{tool}");
    }

    let file = object::File::parse(&*elf.bytes).unwrap();
    let section =
        |id: gimli::SectionId| file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
    let dwarf =
        gimli::Dwarf::load(|id| section(id).map(|data| gimli::EndianSlice::new(data, gimli::LittleEndian)));
    let context = addr2line::Context::from_dwarf(dwarf.unwrap()).unwrap();
    let locations = addresses.map(|address| context.find_location(address).unwrap().unwrap());
    assert_eq!(
        locations.map(|location| format!("{}:{}", location.file.unwrap(), location.line.unwrap())),
        expected
    );

    let by_gdb = run(
        directory.path(),
        "eu-elflint --strict -q f.so && gdb -nx -batch -ex 'disassemble fib' -ex 'info line lib/b.lox:900' f.so",
    );
    assert!(by_gdb.matches("nop").count() == 12 && by_gdb.contains("<fib+4>"), "{by_gdb}");
    let by_objdump = run(directory.path(), "objdump -dl f.so");
    assert!(by_objdump.contains("<fib>:") && by_objdump.contains("lib/b.lox:900"), "{by_objdump}");
}

/// Each frame is a name, a file and a line, from the innermost out.
type Stack = &'static [(&'static str, &'static str, u32)];

#[test]
fn every_addr2line_agrees_on_three_levels_of_inlining() {
    const LEAF: &str = "JS:leaf <b> lib.js:30";
    const ROWS: [(u32, Stack); 8] = [
        (0, &[(LEAF, "/lib.js", 31), ("outer", "/a.js", 2)]),
        (2, &[("outer", "/a.js", 3)]),
        (4, &[(LEAF, "/lib.js", 32), ("inner", "/b.js", 21), ("middle", "/a.js", 11), ("outer", "/a.js", 4)]),
        (6, &[("middle", "/a.js", 12), ("outer", "/a.js", 4)]),
        (8, &[("outer", "/a.js", 5)]),
        (10, &[("inner", "/b.js", 22), ("middle", "/a.js", 11), ("outer", "/a.js", 4)]),
        (12, &[("middle", "/a.js", 13), ("middle", "/a.js", 14), ("outer", "/a.js", 6)]),
        (14, &[("outer", "/a.js", 8), ("outer", "/a.js", 7)]),
    ];
    let mut inlines = InlineTree::default();
    inlines.push(16, [InlineFrame::new("beyond the code", "/a.js", 1), InlineFrame::new("", "/a.js", 1)]);
    for (offset, stack) in ROWS.into_iter().rev() {
        let frame =
            |&(name, file, line)| InlineFrame::new(name, file, line).column(3).first_line(line / 10 * 10);
        inlines.push(offset, stack.iter().map(frame));
    }
    let frames = ROWS.iter().flat_map(|(_, stack)| stack.iter());
    let expected: String = frames.map(|(name, file, line)| format!("{name}\n{file}:{line}\n")).collect();

    let directory = tempfile::tempdir().unwrap();
    let outer = ElfFunction::new("outer", &[0x90; 16]).inlines(&inlines);
    let detached = LayoutStyle::Detached { tables_distance: 0x10000 };
    for (cpu, layout) in
        [(X86_64, LayoutStyle::Ordinary), (Cpu::I686, LayoutStyle::Ordinary), (X86_64, detached)]
    {
        let elf = write(ElfTarget::new(cpu.elf_machine(), false), &[outer, outer.at(40)], layout).unwrap();
        fs::write(directory.path().join("f.so"), &elf.bytes).unwrap();
        run(directory.path(), "llvm-dwarfdump --verify --quiet f.so");
        for symbol in object::File::parse(&*elf.bytes).unwrap().symbols() {
            let addresses =
                ROWS.map(|(offset, _)| format!("{:#x}", symbol.address() + u64::from(offset) + 1));
            for tool in ["addr2line", "llvm-addr2line", "eu-addr2line"] {
                let printed = run(directory.path(), &format!("{tool} -fi -e f.so {}", addresses.join(" ")));
                // elfutils says more: where the innermost function is inlined, and the columns of calls.
                let lines = printed.lines().map(|line| match line.split(':').collect::<Vec<_>>()[..] {
                    [file, number, "3"] if file.starts_with('/') => format!("{file}:{number}\n"),
                    _ => format!("{}\n", line.split(" inlined at ").next().unwrap()),
                });
                assert_eq!(lines.collect::<String>(), expected, "{tool}, {cpu:?}, {layout:?}");
            }
        }
    }
}

#[test]
fn impossible_input_is_refused() {
    let function = ElfFunction::new("f", &[0; 8]);
    let result = |functions: &[ElfFunction<'_>]| {
        write(ElfTarget::new(62, false), functions, LayoutStyle::Ordinary).map(drop)
    };
    assert_eq!(result(&[function, function.at(7)]), Err(Error::Overlap));
    assert_eq!(result(&[function.at(u64::MAX)]), Err(Error::TooLarge));
}
