//! `jitperf.h`, the libraries behind it, and the example VM in C.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Perf, Run, Score, Scratch, built, project};

const STRICT: [&str; 6] = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"];

fn compiler(scratch: &Scratch, command: &str) -> Command {
    let mut words = command.split(' ');
    let mut compiler = scratch.command(words.next().unwrap());
    compiler.args(words).arg("-I").arg(project("capi/include"));
    compiler
}

#[test]
fn the_header_compiles_cleanly() {
    let scratch = Scratch::new();
    fs::write(scratch.path("use.c"), "#include <jitperf.h>\nint main(void) { return jitperf_enabled(); }\n")
        .unwrap();
    let languages = ["gcc -std=c99", "gcc -std=c2x", "g++ -xc++ -std=c++11", "g++ -xc++ -std=c++20"];
    for command in languages.into_iter().chain(["aarch64-linux-gnu-gcc", "i686-linux-gnu-gcc"]) {
        for mode in ["-UJITPERF_LINK", "-DJITPERF_LINK"] {
            compiler(&scratch, command).args(STRICT).args([mode, "-fsyntax-only", "use.c"]).succeed();
        }
    }
}

/// Runs `capi.c`, and checks that each call did what it says.
#[track_caller]
fn check_calls(scratch: &Scratch, program: &mut Command) {
    fs::create_dir_all(scratch.path("chosen")).unwrap();
    let path = scratch.path(program.succeed());
    assert!(path.starts_with(scratch.path("chosen")), "{path:?}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);

    let bytes = fs::read(path).unwrap();
    let (mut names, mut tables, mut lines, mut moves) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut stacks = Vec::new();
    for entry in Dump::parse(&bytes).unwrap().records() {
        match entry.unwrap().record {
            Record::Load(load) => names.push(str::from_utf8(load.name).unwrap()),
            Record::UnwindingInfo(info) => tables.push(info.eh_frame),
            Record::DebugInfo(info) if info.inline_info().is_some() => {
                let inlines = info.inline_info().unwrap().read(7).unwrap();
                let frames = [0, 4].into_iter().flat_map(|offset| inlines.at(offset));
                stacks.extend(frames.map(|frame| {
                    let (name, file) = (frame.name.escape_ascii(), frame.file.escape_ascii());
                    format!("{name}@{} {file}:{}:{}", frame.first_line, frame.line, frame.column)
                }));
            }
            Record::DebugInfo(info) => lines.extend(
                info.entries().map(|row| (row.code_addr - info.code_addr(), row.file, row.line, row.discrim)),
            ),
            Record::Move(moved) => moves.push((moved.old_code_addr, moved.new_code_addr)),
            other => panic!("{other:?}"),
        }
    }
    let partial = names.extract_if(.., |name| *name == "partial").count();
    assert_eq!(partial, 16);
    assert_eq!(names[8..], ["lines", "inlines", "sized", "older header", "moves", "newer header"]);
    assert_eq!(
        stacks,
        [
            "inlines@9 main.src:10:0",
            "inner@30 inner.src:31:2",
            "middle@20 middle.src:21:0",
            "inlines@9 main.src:11:3"
        ]
    );
    // The first eight describe one function, each in another way.
    assert!(tables.len() == 9 && tables[8] != tables[0]);
    for (table, name) in tables[..8].iter().zip(names) {
        assert_eq!(*table, tables[0], "{name}");
    }
    assert_eq!(lines, [(0, &b"main.src"[..], 10, 0), (4, b"inlined.src", 20, 5)]);
    assert_eq!(moves, [(0x1000, 0x2000), (0x2000, 0x3000)]);
}

#[test]
fn the_header_alone_finds_a_preloaded_library_and_does_nothing_without_one() {
    for command in ["gcc -std=c99 -fno-PIE -no-pie", "g++ -xc++ -O2"] {
        let scratch = Scratch::new();
        compiler(&scratch, command).arg(project("tests/programs/capi.c")).succeed();
        assert_eq!(scratch.command("./a.out").env_remove("LD_PRELOAD").succeed(), "");
        assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 1);
        check_calls(&scratch, scratch.command("./a.out").env("LD_PRELOAD", built("libjitperf.so")));
    }
}

#[test]
fn the_installed_libraries_link_through_pkg_config() {
    let scratch = Scratch::new();
    scratch.command(project("capi/install")).arg("prefix").succeed();
    for (query, linking) in [("--shared", "-Wl,-rpath,prefix/lib"), ("--static", "-static")] {
        let mut pkg_config = scratch.command("pkg-config");
        pkg_config.env("PKG_CONFIG_PATH", "prefix/lib/pkgconfig").args(["--cflags", "--libs", "jitperf"]);
        let flags = pkg_config.args((query == "--static").then_some(query)).succeed();
        scratch
            .command("gcc")
            .arg(project("tests/programs/capi.c"))
            .args(flags.split_whitespace())
            .arg(linking)
            .succeed();
        check_calls(&scratch, &mut scratch.command("./a.out"));
    }
}

#[test]
fn the_shared_library_exports_only_its_own_names() {
    let symbols =
        Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(built("libjitperf.so")).succeed();
    assert!(
        symbols.contains("jitperf_api_v1") && symbols.lines().all(|name| name.starts_with("jitperf_")),
        "{symbols}"
    );
}

#[test]
fn the_code_in_the_manual_compiles() {
    let scratch = Scratch::new();
    let manual = fs::read_to_string(project("docs/c.md")).unwrap();
    let blocks: Vec<_> =
        manual.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(blocks.len() > 1);
    fs::write(scratch.path("manual.c"), blocks.concat()).unwrap();
    compiler(&scratch, "gcc -std=c99 -pedantic -Wall -Werror -c manual.c").succeed();
}

#[test]
fn the_example_vm_has_whole_stacks_through_both_converters() {
    let scratch = Scratch::new();
    let mut gcc = compiler(&scratch, "gcc -std=c99 -O2 -g -DJITPERF_LINK -o vm");
    gcc.args(STRICT).arg(project("examples/c/vm.c")).arg(built("libjitperf.so")).succeed();
    Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf").args(["./vm", "0.2"]).succeed();
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "ours"]).succeed();
    Perf::DEBIAN.command(&scratch).args(["inject", "--jit", "-i", "perf.data", "-o", "stock"]).succeed();
    for recording in ["ours", "stock"] {
        let samples = Perf::DEBIAN.samples(&scratch, recording);
        Score::chain(&samples, &["wl_leaf", "wl_inner", "wl_middle", "wl_outer", "main"])
            .require(100.0, recording);
    }
}
