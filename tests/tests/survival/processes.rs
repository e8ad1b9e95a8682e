//! Threads, signals, forks and sudden ends.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::{env, fs};

use jitdump_format::{Dump, Header, Record};
use jitperf_tests::{Perf, Run, built, project};

use crate::WRITERS;
use crate::host::{Host, is_trimmed};

#[test]
fn groups_of_sixteen_threads_do_not_mix() {
    let host = Host::new();
    for writer in WRITERS {
        host.command("threads").envs([writer]).succeed();
        assert_eq!(host.returned(), [2000; 16]);
        assert!(is_trimmed(&host.only_dump()));
        host.finish();
    }
}

/// A call that was under way may have got its function in as well.
#[track_caller]
fn assert_none_lost(host: &Host) {
    for (logged, returned) in host.logged().into_iter().zip(host.returned()) {
        assert!((returned..=returned + 1).contains(&logged), "{logged} logged, {returned} returned");
    }
}

/// `JITPERF_KILLS=1000` makes it the long run.
#[test]
fn no_returned_load_is_lost_to_a_sudden_end() {
    let kills = env::var("JITPERF_KILLS").map_or(100, |count| count.parse().unwrap());
    let host = Host::new();
    let mut random = fastrand::Rng::with_seed(2);
    let ends = [
        ("kill", Some(libc::SIGKILL), kills),
        ("term", Some(libc::SIGTERM), 10),
        ("abort", Some(libc::SIGABRT), 10),
        ("_exit", None, 10),
    ];
    for (end, signal, runs) in ends {
        for run in 0..runs {
            let mut command = host.command(&format!("die {end}"));
            command.env("MICROSECONDS", random.u32(..8000).to_string()).env("JITPERF_BACKEND", "mmap");
            let output = command.env("JITPERF_THREAD", if run % 4 == 3 { "1" } else { "0" }).finish();
            assert_eq!(output.status.signal(), signal, "{output:?}");
            assert_none_lost(&host);
            host.clean();
        }
    }
}

#[test]
fn no_live_function_is_lost_to_a_kill_while_the_dump_is_replaced() {
    let kills = env::var("JITPERF_KILLS").map_or(40, |count| count.parse().unwrap());
    let (host, mut random) = (Host::new(), fastrand::Rng::with_seed(3));
    for _ in 0..kills {
        let mut command = host.command("die_compacting");
        command.env("FUNCTIONS", random.u32(1000..4000).to_string()).env("JITPERF_MAX_SIZE", "600k");
        assert_eq!(command.finish().status.signal(), Some(libc::SIGKILL));
        let mut names = HashSet::new();
        // A kill may have come before the new dump had its header.
        for bytes in host.dumps().iter().map(|path| fs::read(path).unwrap()).filter(|bytes| !bytes.is_empty())
        {
            for entry in Dump::parse(&bytes).unwrap().records() {
                if let Record::Load(load) = entry.unwrap().record {
                    names.insert(String::from_utf8(load.name.into()).unwrap());
                }
            }
        }
        let returned = host.returned();
        let mut kept = (0..2).flat_map(|thread| {
            (0..returned[thread]).step_by(50).map(move |number| format!("{thread}.{number}"))
        });
        assert_eq!(kept.find(|name| !names.contains(name)), None);
        assert!((names.len() as u64) < returned[0] + returned[1]);
        host.clean();
    }
}

#[test]
fn a_sandboxed_host_logs_into_a_file_that_it_hands_over() {
    let host = Host::new();
    host.command("sandboxed").succeed();
    host.finish();
}

#[test]
fn the_manual_lists_every_system_call() {
    let (host, manual) = (Host::new(), fs::read_to_string(project("docs/sandboxes.md")).unwrap());
    let calls = |scenario: &str, variables: &[(&str, &str)]| {
        let mut strace = host.scratch.command("strace");
        strace
            .args(["-f", "-o", "trace", "./survival", scenario, "0"])
            .envs(variables.iter().copied())
            .finish();
        let trace = fs::read_to_string(host.scratch.path("trace")).unwrap();
        // The host sets its alarm just before the scenario.
        let calls = trace.lines().skip_while(|line| !line.contains(" alarm(")).skip(1);
        let names =
            calls.filter_map(|line| Some(line.split_once('(')?.0.split_whitespace().nth(1)?.to_owned()));
        let names: HashSet<_> = names.filter(|name| !["<...", "exit_group"].contains(&&**name)).collect();
        host.clean();
        names
    };
    let mut all = calls("some", &[("JITPERF_ENABLED", "auto")]);
    for writer in &WRITERS[..2] {
        all.extend(calls("until_failure", &[*writer, ("JITPERF_MAX_SIZE", "5m")]));
    }
    assert!(all.contains("memfd_create") && all.contains("fallocate"), "{all:?}");
    all.retain(|name| !manual.contains(&format!("`{name}`")));
    assert_eq!(all, HashSet::new());
}

#[test]
fn stock_perf_reads_a_dump_whose_writer_was_killed() {
    let host = Host::new();
    let mut record = Perf::DEBIAN.record(&host.scratch, "-k 1");
    record.arg(&host.program).args(["die", "kill"]).env("MICROSECONDS", "0").env("LIMIT", "500").finish();
    Perf::DEBIAN.command(&host.scratch).args(["inject", "--jit", "-i", "perf.data", "-o", "out"]).succeed();
    assert_none_lost(&host);
    let files = fs::read_dir(host.only_dump().parent().unwrap()).unwrap().count() as u64;
    assert_eq!(files - 1, host.logged().iter().sum::<u64>());
}

#[test]
fn eight_threads_may_log_while_the_process_exits() {
    let host = Host::new();
    for run in 0..20 {
        host.command("die exit").env("MICROSECONDS", (run * 200).to_string()).succeed();
        assert_none_lost(&host);
        host.clean();
    }
}

#[test]
fn a_load_after_the_exit_handlers_is_kept() {
    let host = Host::linked_with(built("libjitperf.a").to_str().unwrap());
    host.command("some and-after-exit").succeed();
    assert_eq!(host.returned()[0], 200);
    host.finish();
}

#[test]
fn only_children_that_log_get_a_dump() {
    let host = Host::new();
    for thread in ["0", "1"] {
        host.command("forks").env("JITPERF_THREAD", thread).succeed();
        assert_eq!((host.dumps().len(), host.returned()[1]), (101, 100));
        host.finish();
    }
}

#[test]
fn a_child_of_vfork_leaves_the_dump_to_its_parent() {
    let host = Host::new();
    let mut parent = host.command("vfork_first").spawn().unwrap();
    assert!(parent.wait().unwrap().success());
    assert!(host.only_dump().ends_with(format!("jit-{}.dump", parent.id())));
    host.finish();
}

#[test]
fn a_signal_handler_that_interrupts_a_call_is_refused() {
    let host = Host::new();
    for writer in WRITERS {
        host.command("signals").envs([writer]).succeed();
        host.finish();
    }
}

#[test]
fn no_call_is_a_cancellation_point() {
    let host = Host::new();
    for writer in WRITERS {
        host.command("cancelled").envs([writer]).succeed();
        host.finish();
    }
}

/// `agent/tests` checks that the records' clock follows the flag.
#[test]
fn perfs_variable_asks_for_hardware_timestamps() {
    let host = Host::new();
    for (value, flags) in [("0", 0), ("1", Header::ARCH_TIMESTAMP)] {
        host.command("some 0").env("JITDUMP_USE_ARCH_TIMESTAMP", value).succeed();
        assert_eq!(Dump::parse(&fs::read(host.only_dump()).unwrap()).unwrap().header().flags, flags);
        host.finish();
    }
}

#[test]
fn the_usual_load_makes_no_system_call() {
    let host = Host::new();
    host.command("no_system_calls").env("JITPERF_BACKEND", "mmap").succeed();
    host.finish();
    let output = host.command("no_system_calls").env("JITPERF_BACKEND", "writev").finish();
    assert_eq!(output.status.signal(), Some(libc::SIGSYS));
}

#[test]
fn a_checked_copy_turns_unreadable_code_into_an_error() {
    let host = Host::new();
    for sandbox in ["none", "seccomp"] {
        host.command(&format!("unreadable {sandbox}")).succeed();
        let bytes = fs::read(host.only_dump()).unwrap();
        let records: Vec<_> =
            Dump::parse(&bytes).unwrap().records().map(|entry| entry.unwrap().record).collect();
        let [Record::Load(load)] = records[..] else { panic!("wanted one load") };
        assert!(load.code.iter().copied().eq((0..1 << 17).map(|index| (index % 251) as u8)));
        host.clean();
    }
}

#[test]
fn two_copies_of_the_agent_and_a_runtime_keep_their_own_dumps() {
    let host = Host::linked_with(built("libjitperf.a").to_str().unwrap());
    let mut process = host.command("two_copies").arg(built("libjitperf.so")).spawn().unwrap();
    assert!(process.wait().unwrap().success());
    assert!(host.dumps().iter().all(|dump| is_trimmed(dump)));
    assert_eq!(fs::read(host.scratch.path(format!("jit-{}.dump", process.id()))).unwrap(), b"the runtime's");

    let mut shadows = Vec::new();
    for path in host.dumps() {
        let bytes = fs::read(path).unwrap();
        let records =
            Vec::from_iter(Dump::parse(&bytes).unwrap().records().map(|entry| entry.unwrap().record));
        for pair in records.windows(2) {
            if let [Record::UnwindingInfo(tables), Record::Shadow(shadow)] = pair {
                shadows.push((shadow.code_addr, shadow.code_addr + 8 + tables.mapped_size));
            }
        }
    }
    shadows.sort();
    assert!(shadows.len() == 4000 && shadows.windows(2).all(|pair| pair[0].1 <= pair[1].0));
    host.finish();
}
