//! `jitperf.h`, the libraries behind it, and the example VM in C.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Chain, Perf, Run, Scratch, built, project};

const STRICT: [&str; 6] = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"];

fn compiler(scratch: &Scratch, command: &str) -> Command {
    let mut words = command.split(' ');
    let mut compiler = scratch.command(words.next().unwrap());
    compiler.args(words).arg("-I").arg(project("capi/include"));
    compiler
}

/// Writes the C code of the manual to `manual.c`.
fn write_manual(scratch: &Scratch) {
    let manual = fs::read_to_string(project("docs/c.md")).unwrap();
    let blocks: Vec<_> =
        manual.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(blocks.len() > 1);
    fs::write(scratch.path("manual.c"), blocks.concat()).unwrap();
}

#[test]
fn the_header_and_the_code_in_the_manual_compile_cleanly() {
    let scratch = Scratch::new();
    write_manual(&scratch);
    let c = ["gcc -std=c99", "gcc -std=c2x", "clang -std=c99", "aarch64-linux-gnu-gcc", "i686-linux-gnu-gcc"];
    let cpp = [
        "g++ -xc++ -std=c++11",
        "g++ -xc++ -std=c++20 -Wold-style-cast",
        "clang++ -xc++ -std=c++20 -Wold-style-cast",
    ];
    for command in c.into_iter().chain(cpp) {
        for mode in ["-UJITPERF_LINK", "-DJITPERF_LINK"] {
            compiler(&scratch, command).args(STRICT).args([mode, "-O2", "-c", "manual.c"]).succeed();
        }
    }
}

/// There is no SDK here, so the one header of the C library that is needed is a stand-in.
#[test]
fn on_macos_and_windows_the_header_needs_no_library() {
    let scratch = Scratch::new();
    fs::write(
        scratch.path("string.h"),
        "#ifdef __cplusplus\nextern \"C\"\n#endif\nvoid *memset(void *, int, size_t);\n",
    )
    .unwrap();
    let header = fs::read_to_string(project("capi/include/jitperf.h")).unwrap();
    let names = header
        .lines()
        .filter_map(|line| line.strip_prefix("JITPERF_API ")?.split_once('(')?.0.rsplit([' ', '*']).next());
    let uses: String =
        names.map(|name| format!("void (*use_{name})(void) = (void (*)(void)){name};\n")).collect();
    assert!(uses.lines().count() > 10);
    fs::write(scratch.path("use.c"), format!("#include <jitperf.h>\n{uses}")).unwrap();
    for target in ["arm64-apple-macos", "x86_64-pc-windows-msvc"] {
        for language in ["-xc -std=c99", "-xc++ -std=c++20"] {
            let command = format!(
                "clang --target={target} {language} -ffreestanding -nostdlibinc -I. -DJITPERF_LINK -c use.c -o use.o"
            );
            compiler(&scratch, &command).args(STRICT).succeed();
            let needed = scratch.command("llvm-nm").args(["-uj", "use.o"]).succeed();
            assert!(
                needed.lines().all(|name| name.contains("memset") || name.contains("stack_chk")),
                "{target}: {needed}"
            );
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
    let last = Dump::parse(&bytes).unwrap().records().last().unwrap().unwrap();
    assert_eq!(last.offset + u64::from(last.size), bytes.len() as u64, "the dump is trimmed at exit");
    let (mut names, mut tables, mut lines, mut moves) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut stacks, mut marks) = (Vec::new(), Vec::new());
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
            Record::Relocated(moved) => moves.push((moved.old_code_addr, moved.new_code_addr)),
            Record::Freed(span) => marks.push(format!("Freed {:#x}", span.address)),
            Record::Logging(change) => marks.push(format!("{change:?}")),
            other => panic!("{other:?}"),
        }
    }
    let partial = names.extract_if(.., |name| *name == "partial").count();
    assert_eq!(partial, 16);
    assert_eq!(
        names[8..],
        ["lines", "inlines", "sized", "older header", "moves", "interpreted", "newer header"]
    );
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
    assert!(tables.len() == 10 && tables[8] != tables[0]);
    for (table, name) in tables[..8].iter().zip(names) {
        assert_eq!(*table, tables[0], "{name}");
    }
    assert_eq!(lines, [(0, &b"main.src"[..], 10, 0), (4, b"inlined.src", 20, 5)]);
    assert_eq!(marks, ["Resumed", "Freed 0x3000", "Paused", "Resumed", "Replaying"]);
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
fn a_cmake_project_finds_the_package_and_its_plug_in_exports_only_our_names() {
    let scratch = Scratch::new();
    scratch.command(project("capi/install")).arg("installed").succeed();
    fs::rename(scratch.path("installed"), scratch.path("moved")).unwrap();
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", scratch.path("moved").display());
    scratch
        .command("cmake")
        .arg("-S")
        .arg(project("tests/programs/cmake"))
        .args(["-B", ".", &prefix])
        .succeed();
    scratch.command("cmake").args(["--build", "."]).succeed();

    for program in ["./with_static", "./with_shared"] {
        check_calls(&scratch, &mut scratch.command(program));
    }
    check_calls(&scratch, scratch.command("./with_header").env("LD_PRELOAD", "moved/lib/libjitperf.so"));
    assert!(scratch.command("readelf").args(["-d", "with_shared"]).succeed().contains("[libjitperf.so.0]"));
    for library in ["libplug_in.so", "moved/lib/libjitperf.so"] {
        let exports = scratch.command("nm").args(["-D", "--defined-only", "-j", library]).succeed();
        let is_for_debuggers = |name: &str| library == "libplug_in.so" && name.starts_with("__jit_debug_");
        let is_expected =
            |name: &str| name.starts_with("jitperf_") || name == "main" || is_for_debuggers(name);
        assert!(
            exports.contains("jitperf_log") && exports.lines().all(is_expected),
            "{library}: {exports:.2000}"
        );
    }
}

#[test]
fn the_example_vm_has_whole_stacks_through_both_converters() {
    let scratch = Scratch::new();
    let mut gcc = compiler(&scratch, "gcc -std=c99 -O2 -g -DJITPERF_LINK -o vm");
    gcc.args(STRICT).arg(project("examples/c/vm.c")).arg(built("libjitperf.so")).succeed();
    Perf::DEBIAN.record(&scratch, "-k 1 --call-graph dwarf").args(["./vm", "0.2"]).succeed();
    scratch.jitperf(&["inject", "-i", "perf.data", "-o", "ours"]).succeed();
    Perf::DEBIAN.command(&scratch).args(["inject", "--jit", "-i", "perf.data", "-o", "stock"]).succeed();
    let in_vdso = Perf::DEBIAN.times_in_vdso(&scratch);
    for recording in ["ours", "stock"] {
        let mut samples = Perf::DEBIAN.samples(&scratch, recording);
        samples.retain(|sample| recording == "ours" || !in_vdso.contains(&sample.time));
        Chain::workload().called_by(&["main"]).score(&samples).require(100.0, recording);
    }
}
