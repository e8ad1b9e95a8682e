//! `jitperf_resolve` names a stack from a signal handler.

use jitperf_tests::{Run, Scratch};

use crate::{compile, library, with_timeout};

const STACK: &str =
    "helper lib.lox:1020 inlined\ninner main.lox:21\nhelper lib.lox:1010 inlined\nouter main.lox:11\n";

#[test]
fn a_forked_child_names_its_own_and_inherited_code_without_allocating() {
    let scratch = Scratch::new();
    let ways = [
        (library("libjitperf.so"), String::new()),
        ("-UJITPERF_LINK".into(), library("libjitperf_preload.so")),
    ];
    for (flag, preload) in ways {
        compile(&scratch, "crashes.c", &["-DFORBID_MALLOC", &flag]);
        let run = |setting: &str| {
            let mut vm = with_timeout(&scratch);
            vm.args([
                "env",
                &format!("LD_PRELOAD={preload}"),
                "JITPERF_UNWINDER=1",
                setting,
                "./vm",
                "handle",
            ]);
            vm
        };
        // Without the records for stock perf, a function that has moved is not logged again.
        for setting in ["JITPERF_STOCK_PERF=1", "JITPERF_STOCK_PERF=0", "JITPERF_BACKEND=writev"] {
            assert_eq!(run(setting).succeed(), STACK, "{flag} {setting}");
        }
        assert_eq!(run("JITPERF_ENABLED=auto").finish().status.code(), Some(libc::ENOENT));
    }
}
