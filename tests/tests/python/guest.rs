use jitperf_tests::{Run, Scratch};

use crate::{count, program, python, record, stacks};

#[test]
fn the_program_keeps_its_signal_and_its_system_calls_through_a_fork_and_an_exec() {
    let (scratch, python) = (Scratch::new(), python("3.13"));
    let alone = scratch.command(&python).arg(program("signals.py")).succeed();
    assert!(alone.ends_with("interrupted: 0\ncaught: 2\nchild: 0\n"), "{alone}");
    // Root also samples the kernel.
    for mut recorder in [scratch.jitperf(&["record", "-F", "4999"]), record(&scratch)] {
        assert_eq!(recorder.arg(&python).arg(program("signals.py")).succeed(), alone);
    }
    let stacks = stacks(&scratch);
    let line_of_call = |stack: &Vec<jitperf_profile::Frame>| {
        let spin = stack.iter().position(|frame| crate::name(frame) == Some("spin"))?;
        Some(stack[spin - 1].source.as_ref()?.1)
    };
    let calls: std::collections::BTreeSet<_> = stacks.iter().filter_map(line_of_call).collect();
    assert_eq!(calls.len(), 3, "beside the program's handler, after it, and in the fork");
    assert!(count(&stacks, &["<module>", "again"]) > 20);
}

#[test]
fn other_programs_get_no_handler() {
    let scratch = Scratch::new();
    let probe = ["grep", "SigCgt", "/proc/self/status"];
    assert_eq!(record(&scratch).args(probe).succeed(), scratch.command("env").args(probe).succeed());
}

#[test]
fn deep_recursion_on_a_small_stack_still_works() {
    let source = "import sys, threading\nsys.setrecursionlimit(10**6)\nthreading.stack_size(1 << 17)\n\
        def f(n): return n and 1 + f(n - 1)\nthreading.Thread(target=lambda: print(f(500_000))).start()";
    assert_eq!(record(&Scratch::new()).arg(python("3.14")).args(["-c", source]).succeed(), "500000\n");
}

#[test]
fn the_kernels_time_and_a_later_child_keep_their_samples() {
    jitperf_tests::needs_root();
    let source = "import os, subprocess\nzeros = open('/dev/zero', 'rb', 0)\n\
        while os.times().system < 0.3: zeros.read(1 << 24)\n\
        subprocess.run(['awk', 'BEGIN { for (i = 0; i < 1e7; i++); }'])\nprint(sum(os.times()[:4]))";
    let scratch = Scratch::new();
    let output = scratch.jitperf(&["record"]).arg(python("3.13")).args(["-c", source]).succeed();
    let (stacks, expected) = (stacks(&scratch), 999.0 * output.trim().parse::<f64>().unwrap());
    let in_kernel =
        stacks.iter().filter(|stack| stack.last().unwrap().kind == jitperf_profile::FrameKind::Kernel);
    assert!(in_kernel.count() > 200);
    assert!((0.85..1.15).contains(&(stacks.len() as f64 / expected)), "{} for {expected}", stacks.len());
}
