//! Every way of running `perf record` converts, and a conversion never harms what is there.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use jitperf_tests::{Perf, Run, Score, Scratch, ShownSample, Toy, built, corpus};

#[test]
fn compressed_threaded_and_multi_event_recordings() {
    let toy = Toy::compile(&[]);
    let cases = [
        "-z",
        "--threads",
        "--threads -z",
        "-e task-clock:u",
        "-e {task-clock:u,cpu-clock:u}:S",
        "--buildid-mmap --sample-cpu -d -R",
        "--per-thread --no-timestamp",
    ];
    for options in cases {
        let _ = fs::remove_dir_all(toy.scratch.path("perf.data.old"));
        let perf = Perf::LIBUNWIND;
        toy.record(perf, &format!("{} {options}", Toy::DWARF)).succeed();
        toy.inject(&[]);
        let script = perf
            .command(&toy.scratch)
            .args(["script", "-F", "ip,sym", "--no-inline", "-i", "out.data"])
            .succeed();
        let stacks: Vec<Vec<_>> = script
            .split("\n\n")
            .map(|stack| stack.lines().filter_map(|line| line.split_whitespace().nth(1)).collect())
            .collect();
        let whole = stacks.iter().filter(|stack| {
            stack.starts_with(&["leaf_0", "inner_0", "middle_0", "outer_0", "run_0", "main"])
        });
        assert!(whole.count() * 10 > stacks.len() * 8 && stacks.len() > 40, "{options}: {script:.2000}");
    }
}

#[test]
fn pipe_mode_from_a_file_and_from_standard_input() {
    let toy = Toy::compile(&[]);
    for options in ["-o -", "-o - -z"] {
        let piped = toy.record(Perf::DEBIAN, &format!("{} {options}", Toy::DWARF)).finish().stdout;
        fs::write(toy.scratch.path("perf.data"), piped).unwrap();
        toy.inject(&[]);
        toy.require_exact(&Perf::ALL, options);
    }
    let from_file = fs::read(toy.scratch.path("out.data")).unwrap();
    let input = File::open(toy.scratch.path("perf.data")).unwrap();
    toy.scratch.jitperf(&["inject", "-j", "-f", "-i", "-", "-o", "out.data"]).stdin(input).succeed();
    assert_eq!(fs::read(toy.scratch.path("out.data")).unwrap(), from_file);
}

#[test]
fn attached_and_system_wide_recordings() {
    let toy = Toy::compile(&[]);
    let mut running = toy
        .scratch
        .command(&toy.program)
        .args(["announce", "ms=60000"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(running.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let scores = [format!("-p {}", running.id()), "-a".to_owned()].map(|target| {
        Perf::DEBIAN
            .record(&toy.scratch, &format!("{} {target}", Toy::DWARF))
            .args(["sleep", "0.7"])
            .finish();
        toy.scratch.jitperf(&["inject", "-o", "out.data"]).finish();
        let mut script = Perf::DEBIAN.command(&toy.scratch);
        let script = script
            .args("script -i out.data --no-inline -F ip,sym --pid".split(' '))
            .arg(running.id().to_string())
            .finish();
        let script = String::from_utf8_lossy(&script.stdout).into_owned();
        (
            target,
            script.split("\n\n").count() - 1,
            script.split("\n\n").filter(|stack| stack.contains("leaf_0") && stack.contains("main")).count(),
        )
    });
    running.kill().unwrap();
    running.wait().unwrap();
    for (target, samples, whole) in scores {
        assert!(samples > 20 && whole * 10 > samples * 9, "{target}: {whole} of {samples}");
    }
}

#[test]
fn many_processes_and_a_reused_pid_keep_their_own_code() {
    let toy = Toy::compile(&[]);
    // In its own pid namespace the script can choose the next pid. perf runs inside, and sees it twice.
    let script = "for generations in 2 1 3; do mkdir $generations; echo 499 > /proc/sys/kernel/ns_last_pid; \
                  setarch -R ./toy_jit dir=$generations generations=$generations; done";
    let record = Perf::DEBIAN.record(&toy.scratch, Toy::DWARF);
    let mut unshare = toy.scratch.command("unshare");
    unshare
        .args(["--map-root-user", "--pid", "--fork", "--mount-proc"])
        .arg(record.get_program())
        .args(record.get_args());
    unshare.args(["sh", "-c", script]).succeed();
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN, Perf::LIBDW], "reused pid");
    let samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
    Score::of(samples.iter().filter(|sample| sample.has("leaf_")), |sample| sample.pid == 500)
        .require(100.0, "one pid");
}

#[test]
fn frame_pointer_and_flat_recordings_get_names() {
    let toy = Toy::compile(&[]);
    for options in ["-k 1 -g", "-k 1"] {
        toy.record(Perf::DEBIAN, options).succeed();
        toy.inject(&[]);
        for perf in Perf::ALL {
            Score::of(&perf.samples(&toy.scratch, "out.data"), |sample| sample.frames[0] == "leaf_0")
                .require(80.0, (options, perf));
        }
    }
}

#[test]
fn kernel_frames_are_kept_above_the_user_frames() {
    let scratch = Scratch::new();
    let mut record = Perf::DEBIAN.command(&scratch);
    record.args(
        "record -N --no-bpf-event -e cpu-clock -F 999 -k 1 --call-graph dwarf -o perf.data --".split(' '),
    );
    record.args("dd if=/dev/urandom of=/dev/null bs=64k count=1500".split(' ')).succeed();
    scratch.inject(&[]);
    let [before, after] =
        ["perf.data", "out.data"].map(|recording| Perf::DEBIAN.samples(&scratch, recording));
    assert_eq!(before.len(), after.len());
    let kernel_part = |frames: &[String]| {
        frames.iter().position(|frame| frame.starts_with("entry_SYSCALL")).map(|end| frames[..=end].to_vec())
    };
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(before, after)| kernel_part(&before.frames) == kernel_part(&after.frames))
    );
    Score::of(after.iter().filter(|sample| kernel_part(&sample.frames).is_some()), ShownSample::reaches_root)
        .require(95.0, "kernel, then user");
}

#[test]
fn converting_twice_is_harmless_and_needs_no_dump() {
    let toy = Toy::recorded(&["generations=2"]);
    toy.inject(&[]);
    fs::remove_file(toy.dump()).unwrap();
    let output = toy.scratch.jitperf(&["inject", "-i", "out.data", "-o", "twice.data"]).finish();
    assert!(
        output.status.success() && !String::from_utf8_lossy(&output.stderr).contains(".dump"),
        "{output:?}"
    );
    assert_eq!(
        fs::read(toy.scratch.path("twice.data")).unwrap(),
        fs::read(toy.scratch.path("out.data")).unwrap()
    );
}

#[test]
fn unknown_records_and_features_pass_through() {
    const FINISHED_INIT: u8 = 82;
    let toy = Toy::recorded(&[]);
    let mut bytes = fs::read(toy.scratch.path("perf.data")).unwrap();
    let word = |bytes: &[u8], at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let mut at = word(&bytes, 40);
    while bytes[at] != FINISHED_INIT {
        at += (word(&bytes, at) >> 48).max(8);
    }
    bytes[at..at + 6].copy_from_slice(b"future");
    // Renumbers the last feature as 255.
    let last = (0..256).rfind(|bit| bytes[72 + bit / 8] >> (bit % 8) & 1 == 1).unwrap();
    bytes[72 + last / 8] ^= 1 << (last % 8);
    bytes[103] |= 0x80;
    let last_feature = |bytes: &[u8]| {
        let count: u32 = bytes[72..104].iter().map(|byte| byte.count_ones()).sum();
        let entry = word(bytes, 40) + word(bytes, 48) + 16 * (count as usize - 1);
        (bytes[103], bytes[word(bytes, entry)..][..word(bytes, entry + 8)].to_vec())
    };
    fs::write(toy.scratch.path("perf.data"), &bytes).unwrap();
    toy.inject(&[]);
    let output = fs::read(toy.scratch.path("out.data")).unwrap();
    assert!(output.windows(8).any(|window| window == &bytes[at..at + 8]));
    assert_eq!(last_feature(&output), last_feature(&bytes));
}

#[test]
fn a_recording_that_is_cut_off_gives_what_it_has() {
    let toy = Toy::recorded(&["ms=120"]);
    let bytes = fs::read(toy.scratch.path("perf.data")).unwrap();
    let mut killed = bytes[..bytes.len() / 2].to_vec();
    killed[48..56].fill(0);
    fs::write(toy.scratch.path("perf.data"), killed).unwrap();
    assert!(toy.inject(&[]).contains("unfinished or cut off"));
    toy.require_exact(&[Perf::DEBIAN], "killed perf");
}

#[test]
fn damaged_recordings_never_crash_the_command() {
    let toy = Toy::compile(&[]);
    toy.record(Perf::DEBIAN, "-k 1 --call-graph dwarf,256").arg("ms=10").succeed();
    let sound = fs::read(toy.scratch.path("perf.data")).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..300 {
        let mut bytes = sound.clone();
        for _ in 0..random.usize(1..12) {
            let at = random.usize(..if round % 3 == 0 { 400 } else { bytes.len() });
            bytes[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        bytes.truncate(if round % 10 == 0 { random.usize(..bytes.len()) } else { bytes.len() });
        fs::write(toy.scratch.path("bad.data"), bytes).unwrap();
        let output = toy.scratch.jitperf(&["inject", "-i", "bad.data", "-o", "out.data"]).finish();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() || printed.starts_with("error: bad.data: offset "),
            "round {round}: {printed}"
        );
    }
}

#[test]
fn a_conversion_that_fails_harms_nothing() {
    let toy = Toy::recorded(&["ms=300"]);
    let input = fs::read(toy.scratch.path("perf.data")).unwrap();
    fs::hard_link(toy.scratch.path("perf.data"), toy.scratch.path("link.data")).unwrap();
    for same in ["perf.data", "./perf.data", "link.data"] {
        let output = toy.scratch.jitperf(&["inject", "-i", "perf.data", "-o", same]).finish();
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("overwrite the input")
        );
    }

    // The limit kills it in the middle of writing, as Ctrl-C would.
    let interrupted = "ulimit -f 8; exec $0 inject -i perf.data -o out.data";
    let output = toy.scratch.command("sh").args(["-c", interrupted]).arg(built("jitperf")).finish();
    assert!(output.status.code().is_none() && !toy.scratch.path("out.data").exists(), "{output:?}");
    toy.inject(&[]);
    assert!(!toy.scratch.path("out.data.partial").exists());

    for size in ["8k", "32k", "56k"] {
        let full = format!(
            "mkdir -p small; mount -t tmpfs -o size={size} none small; $0 inject -i perf.data -o small/out.data; echo $?; ls -A small"
        );
        let mut unshare = toy.scratch.command("unshare");
        let output =
            unshare.args(["--map-root-user", "--mount", "sh", "-c", &full]).arg(built("jitperf")).finish();
        assert!(
            output.stdout == b"1\n" && String::from_utf8_lossy(&output.stderr).contains("No space left"),
            "{output:?}"
        );
    }
    assert_eq!(fs::read(toy.scratch.path("perf.data")).unwrap(), input);
}

#[test]
#[ignore = "needs JITPERF_CORPUS"]
fn corpus_recordings_pass_through_with_their_samples() {
    use linux_perf_data::linux_perf_event_reader::{EventRecord, RecordType};
    use linux_perf_data::{PerfFileReader, PerfFileRecord};

    let scratch = Scratch::new();
    let samples = |path: &std::path::Path| {
        let is_pipe = fs::read(path).unwrap()[8] == 16;
        let file = BufReader::new(File::open(path).unwrap());
        let PerfFileReader { mut perf_file, mut record_iter } =
            if is_pipe { PerfFileReader::parse_pipe(file) } else { PerfFileReader::parse_file(file) }.ok()?;
        let mut samples = Vec::new();
        while let Some(record) = record_iter.next_record(&mut perf_file).ok()? {
            if let PerfFileRecord::EventRecord { record, .. } = record
                && record.record_type == RecordType::SAMPLE
                && let Ok(EventRecord::Sample(sample)) = record.parse()
            {
                samples.push((sample.timestamp, sample.tid, sample.ip, sample.period));
            }
        }
        samples.sort();
        Some(samples)
    };
    let script = |path: &std::path::Path| {
        let output = Perf::LIBDW
            .command(&scratch)
            .args(["script", "--itrace=e", "-G", "-F", "tid,ip,dso", "-i"])
            .arg(path)
            .finish();
        output.status.success().then_some(output.stdout)
    };
    for entry in fs::read_dir(corpus("public/perf-data")).unwrap() {
        let (input, output) = (entry.unwrap().path(), scratch.path("out.data"));
        scratch.jitperf(&["inject", "-o", "out.data", "-i"]).arg(&input).succeed();
        // Each of the two readers fails on some inputs, but neither may fail on the output alone.
        let (by_perf, by_crate) = (script(&input), samples(&input));
        assert!(
            by_perf.is_some() || by_crate.as_ref().is_some_and(|samples| !samples.is_empty()),
            "{input:?}"
        );
        assert!(by_perf.is_none() || by_perf == script(&output), "perf: {input:?}");
        assert!(by_crate.is_none() || by_crate == samples(&output), "linux-perf-data: {input:?}");
    }
}
