//! Compilers' objects, through the agent and its dump, beside what `llvm-addr2line` says of them.

use std::fs;
use std::path::Path;
use std::process::Command;

use jitdump_format::{Dump, Record};
use jitperf_agent::{Agent, Function, Settings};
use jitperf_object::{Elf, Image, Source};
use object::{Object, ObjectSection};

const HEADER: &str = "
    extern void sink(int);
    inline __attribute__((always_inline)) int leaf(int x) {
        sink(x);
        return x * 3;
    }";
const PROGRAM: &str = r#"
    #include "leaf.h"
    struct Shape { int inner(int x); };
    inline __attribute__((always_inline)) int Shape::inner(int x) {
        for (int i = 0; i < x; i++)
            if (__builtin_expect(leaf(i) == 30, 0))
                sink(leaf(x));
        return x;
    }
    extern "C" inline __attribute__((always_inline)) int middle(int x) {
        return Shape().inner(x) + leaf(x + 1);
    }
    int first(int x) { return middle(x) * middle(x + 7); }
    int second(int x) {
        sink(0);
        return leaf(x) + 1;
    }"#;
const ADDRESS: usize = 0x7654_0000;

fn run(directory: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(directory).output().unwrap();
    assert_ne!(output.status.code(), Some(127), "{command}: run scripts/install-tools");
    assert!(output.status.success(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn compile(directory: &Path, compiler: &str) -> Vec<u8> {
    fs::write(directory.join("leaf.h"), HEADER).unwrap();
    fs::write(directory.join("a.cpp"), PROGRAM).unwrap();
    run(directory, &format!("{compiler} -O2 -I$PWD -c $PWD/a.cpp"));
    fs::read(directory.join("a.o")).unwrap()
}

fn place(object: &[u8]) -> Image<'_> {
    let elf = Elf::parse(object).unwrap();
    let text = elf.section_by_name(".text").unwrap().index();
    Image::placed(elf, [(text, ADDRESS as u64)])
}

fn dump_of(directory: &Path, image: &Image<'_>) -> Vec<u8> {
    let mut settings = Settings::default();
    settings.directory = Some(directory.to_owned());
    let (agent, source) = (Agent::new(settings), Source::of(image));
    for (code, name) in image.functions() {
        let (bytes, source) = (vec![0x90; code.len()], source.within(code.clone()));
        let function = Function::new(name, &bytes).at(code.start as u64).first_line(source.first_line);
        agent.log(function.line_rows(&source.lines).inlines(&source.inlines)).unwrap();
    }
    fs::read(agent.path().unwrap()).unwrap()
}

#[test]
fn each_byte_has_the_frames_that_llvm_gives_it() {
    for compiler in ["clang -gdwarf-4", "clang -gdwarf-5", "gcc -fno-reorder-blocks-and-partition -gdwarf-5"]
    {
        let directory = tempfile::tempdir().unwrap();
        let bytes = dump_of(directory.path(), &place(&compile(directory.path(), compiler)));
        let records: Vec<_> =
            Dump::parse(&bytes).unwrap().records().map(|entry| entry.unwrap().record).collect();
        let (mut offsets, mut ours, mut first_lines) = (String::new(), Vec::new(), Vec::new());
        for group in records.chunks(2) {
            let [Record::DebugInfo(info), Record::Load(load)] = group else { panic!("{group:?}") };
            let inlines = info.inline_info().unwrap().read(load.code.len() as u64).unwrap();
            for offset in 0..load.code.len() as u32 {
                offsets += &format!(" {:#x}", load.code_addr - ADDRESS as u64 + u64::from(offset));
                let frames = inlines.at(offset).map(|frame| {
                    first_lines.push((frame.name.escape_ascii().to_string(), frame.first_line));
                    format!("{}\n{}:{}", frame.name.escape_ascii(), frame.file.escape_ascii(), frame.line)
                });
                ours.push(frames.collect::<Vec<_>>().join("\n"));
            }
        }
        let printed = run(directory.path(), &format!("llvm-addr2line -afi -e a.o {offsets}"));
        let theirs: Vec<_> =
            printed.split("0x").skip(1).map(|text| text.split_once('\n').unwrap().1.trim()).collect();
        assert_eq!(theirs.len(), ours.len());
        for (ours, theirs) in ours.iter().zip(theirs) {
            let mut theirs: Vec<_> =
                theirs.lines().map(|line| line.split(" (disc").next().unwrap()).collect();
            // Code without a line gets the one before.
            if theirs[1].ends_with(":0") {
                theirs[1] = ours.lines().nth(1).unwrap();
            }
            assert_eq!(*ours, theirs.join("\n"), "{compiler}");
        }
        assert!(ours.iter().any(|stack| stack.lines().count() == 8), "{compiler}: three levels");
        first_lines.sort();
        first_lines.dedup();
        let expected = [
            ("_Z4leafi", 3),
            ("_Z5firsti", 13),
            ("_Z6secondi", 14),
            ("_ZN5Shape5innerEi", 4),
            ("middle", 10),
        ];
        assert_eq!(first_lines, expected.map(|(name, line)| (name.to_owned(), line)), "{compiler}");
    }
}

#[test]
fn malformed_entries_cost_only_the_inlines() {
    let directory = tempfile::tempdir().unwrap();
    let mut object = compile(directory.path(), "clang -gdwarf-4");
    let (start, size) =
        Elf::parse(&*object).unwrap().section_by_name(".debug_info").unwrap().file_range().unwrap();
    object[(start + size / 2) as usize..(start + size) as usize].fill(0x7f);
    let image = place(&object);
    let source = Source::of(&image);
    let first = source.within(image.functions()[0].0.clone());
    assert!(!source.is_whole() && first.inlines.is_empty() && first.lines.len() > 3);
}
