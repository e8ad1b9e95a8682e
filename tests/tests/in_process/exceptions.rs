//! C++ exceptions and `backtrace()` pass through JIT code under `JITPERF_UNWINDER=1`.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Run, Scratch, tool};

use crate::{compile, library, unwinders, with_timeout};

/// Runs one case of `throws.cpp` with a dormant agent.
fn vm(scratch: &Scratch, preload: impl AsRef<Path>, case: &str) -> Command {
    let mut command = with_timeout(scratch);
    command.args(["env", &format!("LD_PRELOAD={}", preload.as_ref().display()), "./vm", case]);
    command.env("JITPERF_UNWINDER", "1").env("JITPERF_ENABLED", "auto");
    command
}

#[track_caller]
fn passes(command: &mut Command) {
    let case = command.get_args().last().unwrap().to_owned();
    assert_eq!(command.succeed().trim(), case);
}

fn linked_to(name: &str) -> Scratch {
    let scratch = Scratch::new();
    compile(&scratch, "throws.cpp", &[&library(name)]);
    scratch
}

/// The names in all the dumps of a test.
fn logged_names(scratch: &Scratch) -> Vec<String> {
    let mut names = Vec::new();
    for path in scratch.command("find").args([".", "-name", "jit-*.dump"]).succeed().lines() {
        let bytes = fs::read(scratch.path(path)).unwrap();
        for entry in Dump::parse(&bytes).unwrap().records() {
            if let Record::Load(load) = entry.unwrap().record {
                names.push(load.name.escape_ascii().to_string());
            }
        }
    }
    names
}

#[test]
fn every_unwinder_keeps_up_with_reuse_moves_threads_and_forks() {
    let scratch = linked_to("libjitperf.so");
    for unwinder in unwinders() {
        for case in ["in_order", "reuse", "threads", "replay", "forks"] {
            passes(&mut vm(&scratch, &unwinder, case));
        }
    }
    assert!(logged_names(&scratch).is_empty());
}

#[test]
fn only_the_setting_decides_and_not_the_state_of_the_dump() {
    let scratch = linked_to("libjitperf.so");
    for enabled in ["0", "1"] {
        passes(vm(&scratch, "", "in_order").env("JITPERF_ENABLED", enabled));
        passes(vm(&scratch, "", "walk").env("JITPERF_ENABLED", enabled));
    }
    passes(vm(&scratch, "", "reuse").env("JITPERF_ENABLED", "1"));
    passes(vm(&scratch, "", "configured").env_remove("JITPERF_UNWINDER").env_remove("JITPERF_ENABLED"));
    passes(vm(&scratch, "", "in_order").env("JITPERF_MAX_SIZE", "nonsense"));
    passes(vm(&scratch, "", "configured").env_remove("JITPERF_UNWINDER").env("JITPERF_MODE", "9"));
    let mut unusable_dump = vm(&scratch, "", "in_order");
    passes(
        unusable_dump.env("JITPERF_ENABLED", "1").env("JITPERF_OPTIONAL", "1").env("JITPERF_DIR", "/missing"),
    );

    let without =
        vm(&scratch, "", "once").env_remove("JITPERF_UNWINDER").env("JITPERF_ENABLED", "1").finish();
    assert_eq!(without.status.signal(), Some(libc::SIGABRT), "{without:?}");
}

#[test]
fn an_unwinder_that_is_linked_statically_is_found() {
    let scratch = Scratch::new();
    let archive = library("libjitperf.a");
    let llvms = tool("musl-unwinder/libunwind.a").display().to_string();
    let ways: [&[&str]; 3] = [
        &[&archive, "-static"],
        &[&archive, "-static-libgcc", "-static-libstdc++", "-Wl,--gc-sections"],
        &[&archive, "-static-libstdc++", "-Wl,--whole-archive", &llvms, "-Wl,--no-whole-archive"],
    ];
    for flags in ways {
        compile(&scratch, "throws.cpp", flags);
        passes(&mut vm(&scratch, "", "in_order"));
    }
}

#[test]
fn the_preload_library_serves_the_header_and_logs_nothing_twice() {
    let preload = library("libjitperf_preload.so");
    for flag in ["-UJITPERF_LINK", &library("libjitperf.a")] {
        let scratch = Scratch::new();
        compile(&scratch, "throws.cpp", &[flag]);
        for unwinder in unwinders() {
            let mut command = vm(&scratch, format!("{preload} {}", unwinder.display()), "once");
            passes(command.env("JITPERF_ENABLED", "1").env("JITPERF_DEBUGGER", "1"));
        }
        assert_eq!(logged_names(&scratch), ["once"; 3], "{flag}");
    }
}

#[test]
fn the_preload_library_passes_over_a_linked_agents_files_for_debuggers() {
    let scratch = linked_to("libjitperf.a");
    let mut command = vm(&scratch, library("libjitperf_preload.so"), "beside");
    passes(command.env("JITPERF_ENABLED", "1").env("JITPERF_DEBUGGER", "1"));
    let mut names = logged_names(&scratch);
    names.sort();
    assert!(
        matches!(&names[..], [other, ours] if other.starts_with("jit_0x") && ours == "ours"),
        "{names:?}"
    );
}

#[test]
fn a_sanitizers_stack_goes_on_beyond_jit_code() {
    let scratch = Scratch::new();
    compile(&scratch, "overflows.c", &["-fsanitize=address", &library("libjitperf.so")]);
    let report = String::from_utf8(vm(&scratch, "", "").finish().stderr).unwrap();
    let third_frame = report.lines().find(|line| line.contains("#2 ")).unwrap_or_default();
    assert!(third_frame.contains(" in main "), "{report}");
}
