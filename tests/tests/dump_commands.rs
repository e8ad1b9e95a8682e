//! `jitperf dump`, `elf` and `check` on dumps with the quirks of real producers.

use std::fs;
use std::path::Path;

use jitdump_format::{DebugEntry, Endian, Header, Load, UnwindingInfo, Writer};
use jitperf_cfi::eh_frame::{self, Pointers, Program};
use jitperf_cfi::{Cpu, Step, Unwind, x86_64};
use jitperf_tests::{Run, Scratch, corpus};
use serde_json::Value;

const BASE: u64 = 0x7f12_3456_0000;
/// push rbx; 100 nops; pop rbx; ret
const CODE: [u8; 103] = {
    let mut code = [0x90; 103];
    (code[0], code[101], code[102]) = (0x53, 0x5b, 0xc3);
    code
};

fn address(index: u64) -> u64 {
    BASE + 0x100 * index
}

fn write_dump(scratch: &Scratch, records: impl FnOnce(&mut Writer<Vec<u8>>)) {
    let mut writer = Writer::new(Vec::new(), Endian::Little);
    writer.header(&Header::new(62, 7, 0));
    records(&mut writer);
    fs::write(scratch.path("jit-7.dump"), writer.into_inner()).unwrap();
}

fn load(writer: &mut Writer<Vec<u8>>, index: u64, name: &[u8]) {
    let (vma, code_addr) = (address(index), address(index));
    writer.load(index, &Load { pid: 7, tid: 7, vma, code_addr, code_index: index, name, code: &CODE });
}

/// Lines 10n, 10n + 1 and 10n + 2 for function n, at offsets 0, 20 and 100.
fn lines(writer: &mut Writer<Vec<u8>>, index: u64, bias: u64, file: &[u8]) {
    let entry = |(offset, line)| DebugEntry {
        code_addr: address(index) + offset + bias,
        line: 10 * index as u32 + line,
        discrim: 0,
        file,
    };
    writer.debug_info(0, address(index), [(0, 0), (20, 1), (100, 2)].into_iter().map(entry));
}

/// What GNU addr2line says of the first, a middle and the last byte of a function.
fn source_of(scratch: &Scratch, elf: &str) -> Vec<String> {
    let symbol = scratch.command("nm").args(["-S", elf]).succeed();
    let [start, size] =
        [0, 1].map(|field| u64::from_str_radix(symbol.split(' ').nth(field).unwrap(), 16).unwrap());
    let addresses = [start, start + size / 2, start + size - 1].map(|address| format!("{address:x}"));
    scratch
        .command("addr2line")
        .args(["-e", elf])
        .args(addresses)
        .succeed()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn export(scratch: &Scratch) {
    scratch.jitperf(&["elf", "jit-7.dump", "-o", "."]).succeed();
}

fn listing(scratch: &Scratch, dump: &Path) -> Vec<Value> {
    let text = scratch.jitperf(&["dump", "--json"]).arg(dump).succeed();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn files_that_are_loaded_into_gdb_side_by_side_do_not_hide_each_other() {
    let scratch = Scratch::new();
    let address = |index: u64| BASE + CODE.len() as u64 * index;
    write_dump(&scratch, |writer| {
        for index in 1..=5 {
            let (name, vma) = (format!("f{index}"), address(index));
            let name = name.as_bytes();
            writer.load(
                index,
                &Load { pid: 7, tid: 7, vma, code_addr: vma, code_index: index, name, code: &CODE },
            );
        }
    });
    export(&scratch);
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch"]);
    // The code is 0x200 bytes into each file.
    for index in 1..=5 {
        gdb.args(["-ex", &format!("add-symbol-file jitted-7-{index}.so -o {:#x}", address(index) - 0x200)]);
    }
    let offsets = [1, 80, 102];
    let mut expected = Vec::new();
    // Each file's note and tables lie at the addresses of its neighbours.
    for (index, offset) in (1..=5).flat_map(|index| offsets.map(|offset| (index, offset))) {
        gdb.args(["-ex", &format!("print/a {:#x}", address(index) + offset)]);
        expected.push(format!("<f{index}+{offset}>"));
    }
    let printed = gdb.succeed();
    let found: Vec<_> = printed.lines().filter_map(|line| Some(&line[line.find('<')?..])).collect();
    assert_eq!(found, expected, "{printed}");
}

#[test]
fn lines_in_a_batch_with_and_without_the_bias() {
    for bias in [0, 0x40] {
        let scratch = Scratch::new();
        write_dump(&scratch, |writer| {
            (1..=3).for_each(|index| lines(writer, index, bias, b"a.c"));
            (1..=3).rev().for_each(|index| load(writer, index, b"f"));
        });
        export(&scratch);
        for index in 1..=3 {
            let expected = [0, 1, 2].map(|line| format!("./a.c:{}", 10 * index + line));
            assert_eq!(source_of(&scratch, &format!("jitted-7-{index}.so")), expected, "bias {bias}");
        }
        let checked = scratch.jitperf(&["check", "jit-7.dump"]).succeed();
        assert_eq!(checked.contains("0x40 too high"), bias != 0, "{checked}");
    }
}

#[test]
fn file_names_of_stray_memory_give_way_to_the_one_in_the_function_name() {
    let scratch = Scratch::new();
    write_dump(&scratch, |writer| {
        lines(writer, 1, 0x40, b"\xfb\xf3\x01\0\0\0\x07\0\0\0\0\0x");
        load(writer, 1, b"JS:*f /srv/my app/a.js:2:17");
    });
    export(&scratch);
    assert_eq!(
        source_of(&scratch, "jitted-7-1.so"),
        [10, 11, 12].map(|line| format!("/srv/my app/a.js:{line}"))
    );
}

/// A table at `at` for the given functions, whose rules have `depth` bytes pushed in the body.
fn table(at: u64, functions: &[u64], depth: u32) -> Vec<u8> {
    let steps = [
        (1, Step::Push(x86_64::RBX)),
        (1, Step::Alloc(depth - 8)),
        (102, Step::Free(depth - 8)),
        (102, Step::Pop(x86_64::RBX)),
    ];
    let (mut instructions, mut table) = (Vec::new(), Vec::new());
    let mut program = Program::new(Cpu::X86_64, &mut instructions);
    Unwind::Steps(&steps).rows(Cpu::X86_64, &CODE, 0, |range, frame| program.row(range, frame)).unwrap();
    let mut writer = eh_frame::Writer::new(&mut table, Cpu::X86_64, at, Pointers::Relative, false);
    functions.iter().for_each(|&index| _ = writer.fde(address(index), CODE.len() as u32, &instructions));
    writer.finish();
    table
}

#[test]
fn one_unwind_record_serves_a_batch_with_its_header_first() {
    let scratch = Scratch::new();
    let at = BASE - 0x2000;
    write_dump(&scratch, |writer| {
        // Swapping the two parts puts the header first; its size field is put right below.
        let header = [&[1, 0x0c, 0xff, 0xff][..], &(at as u32).to_le_bytes()].concat();
        writer.unwinding_info(
            0,
            &UnwindingInfo { mapped_size: 0, eh_frame: &header, eh_frame_hdr: &table(at, &[1, 2, 3], 8) },
        );
        (1..=4).for_each(|index| load(writer, index, b"f"));
    });
    let mut bytes = fs::read(scratch.path("jit-7.dump")).unwrap();
    bytes[64..72].copy_from_slice(&8u64.to_le_bytes());
    fs::write(scratch.path("jit-7.dump"), bytes).unwrap();
    let checked = scratch.jitperf(&["check", "jit-7.dump"]).succeed();
    assert!(
        checked.contains("4 functions, 0 with source lines, 3 with unwind rules")
            && !checked.contains("warning"),
        "{checked}"
    );
}

#[test]
fn check_warns_of_rules_that_contradict_the_code() {
    let scratch = Scratch::new();
    write_dump(&scratch, |writer| {
        for (index, name, depth) in [(1, b"right", 8), (2, b"wrong", 24)] {
            let eh_frame = &table(address(index) + 104, &[index], depth);
            writer.unwinding_info(0, &UnwindingInfo { mapped_size: 0, eh_frame, eh_frame_hdr: &[] });
            load(writer, index, name);
        }
    });
    let checked = scratch.jitperf(&["check", "jit-7.dump"]).succeed();
    assert!(
        checked.contains("1 function contradict the code; the first is `wrong`, at code offset 1"),
        "{checked}"
    );
}

#[test]
fn names_stay_text_and_errors_name_the_place() {
    let scratch = Scratch::new();
    write_dump(&scratch, |writer| load(writer, 1, "a\n\u{1b}[2J\u{9b}\"é".as_bytes()));
    let loaded = &listing(&scratch, Path::new("jit-7.dump"))[1];
    assert_eq!(
        (&loaded["name"], &loaded["code_addr"], &loaded["offset"]),
        (&"a\n\u{1b}[2J\u{9b}\"é".into(), &address(1).into(), &40.into())
    );
    for format in [&["--json"][..], &[]] {
        let text = scratch.jitperf(&["dump", "jit-7.dump"]).args(format).succeed();
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }

    fs::write(scratch.path("jit-7.dump"), "no dump at all").unwrap();
    let output = scratch.jitperf(&["dump", "jit-7.dump"]).finish();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        output.stderr,
        b"error: jit-7.dump: offset 0 (0x0): not a jitdump: the magic number is missing\n"
    );
    assert_eq!(scratch.jitperf(&["dump"]).finish().status.code(), Some(2));
}

#[test]
#[ignore = "needs JITPERF_CORPUS"]
fn corpus_dumps_list_and_convert() {
    let directories =
        ["runtimes", "public/jitdump"].map(|directory| fs::read_dir(corpus(directory)).unwrap());
    let dumps = directories
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "dump");
    for dump in dumps {
        let scratch = Scratch::new();
        let records = listing(&scratch, &dump);
        let of_type = |kind: &'static str| records.iter().filter(move |record| record["type"] == kind);
        let damaged = dump.file_name().unwrap().to_str().unwrap().starts_with("damaged");
        let checked = scratch.jitperf(&["check"]).arg(&dump).finish();
        assert_eq!(checked.status.success(), !damaged, "{dump:?}");
        assert!(!String::from_utf8_lossy(&checked.stdout).contains("cannot be used"), "{dump:?}");

        scratch.jitperf(&["elf", "-o", "."]).arg(&dump).succeed();
        let files: Vec<_> =
            fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(damaged || files.len() == of_type("load").count(), "{dump:?}");
        scratch.command("eu-elflint").args(["--strict", "-q"]).args(files).succeed();

        let Ok(expected) = fs::read(dump.with_extension("json")) else { continue };
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let theirs = |list: &str| expected[list].as_array().cloned().unwrap_or_default();
        assert_eq!(
            (of_type("load").count(), of_type("debug_info").count()),
            (theirs("CodeLoads").len(), theirs("DebugInfo").len())
        );
        for (ours, theirs) in of_type("load").zip(theirs("CodeLoads")) {
            let fields = [
                ("name", "Name"),
                ("code_addr", "CodeAddr"),
                ("code_size", "CodeSize"),
                ("code_index", "CodeIndex"),
            ];
            assert!(
                fields.iter().all(|(a, b)| ours[a] == theirs[b])
                    && ours["timestamp"] == theirs["Prefix"]["Timestamp"],
                "{ours}"
            );
        }
        for (ours, theirs) in of_type("debug_info").zip(theirs("DebugInfo")) {
            let rows = |record: &Value, list: &str, fields: [&str; 3]| -> Vec<_> {
                record[list]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|entry| fields.map(|field| entry[field].clone()))
                    .collect()
            };
            assert_eq!(
                rows(ours, "entries", ["code_addr", "line", "file"]),
                rows(&theirs, "Entries", ["Addr", "Lineno", "Name"])
            );
        }
    }
}
