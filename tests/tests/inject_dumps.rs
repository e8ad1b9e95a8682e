//! Dumps that are elsewhere, odd, damaged or on another clock still give their names.

use std::fs;
use std::path::Path;

use jitdump_format::{Dump, Endian, Header, Record, Writer};
use jitperf_tests::{Chain, Perf, Run, Score, Toy};

const DAY: u64 = 86_400_000_000_000;

/// Writes the dump again with another header, byte order or clock.
fn rewrite(path: &Path, endian: Endian, header: impl Fn(Header) -> Header, time: impl Fn(u64) -> u64) {
    let bytes = fs::read(path).unwrap();
    let dump = Dump::parse(&bytes).unwrap();
    let mut writer = Writer::new(Vec::new(), endian);
    writer.header(&header(Header { timestamp: time(dump.header().timestamp), ..*dump.header() }));
    for entry in dump.records().map(Result::unwrap) {
        let Record::Load(load) = entry.record else { panic!("{entry:?}") };
        writer.load(time(entry.timestamp), &load);
    }
    fs::write(path, writer.into_inner()).unwrap();
}

#[track_caller]
fn says(printed: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| printed.contains(phrase)), "wanted {phrases:?} in:\n{printed}");
}

#[test]
fn the_dumps_directory_makes_no_difference() {
    for directory in ["/tmp", ".", "a/b/c", "mes données"] {
        let toy = Toy::compile(&[]);
        fs::create_dir_all(toy.scratch.path(directory)).unwrap();
        toy.record(Perf::DEBIAN, Toy::DWARF).arg(format!("dir={directory}")).succeed();
        let printed = toy.inject(&[]);
        let pid = Perf::DEBIAN.samples(&toy.scratch, "out.data")[0].pid;
        fs::remove_file(toy.scratch.path(directory).join(format!("jit-{pid}.dump"))).unwrap();
        assert!(!printed.contains(".dump"), "{printed}");
        toy.require_exact(&Perf::ALL, directory);
    }
}

#[test]
fn a_dump_without_a_marker_is_found_by_name_or_given() {
    let toy = Toy::recorded(&["no-marker"]);
    says(&toy.inject(&[]), &["no marker", "PROT_EXEC"]);
    toy.require_exact(&[Perf::DEBIAN], "found");

    fs::rename(toy.dump(), toy.scratch.path("saved")).unwrap();
    says(&toy.inject(&[]), &["no dump or perf map names", "--dump"]);
    toy.inject(&["--dump", "saved"]);
    toy.require_exact(&[Perf::DEBIAN], "given");
}

#[test]
fn a_missing_empty_or_moved_dump_is_named_with_the_remedy() {
    let toy = Toy::recorded(&[]);
    let dump = toy.dump();
    fs::rename(&dump, toy.scratch.path("saved")).unwrap();
    says(&toy.inject(&[]), &[dump.to_str().unwrap(), "is missing", "--dump"]);
    fs::write(&dump, "").unwrap();
    says(&toy.inject(&[]), &[dump.to_str().unwrap(), "is empty", "remedy"]);
    assert!(!toy.inject(&["--dump", "saved"]).contains("is empty"));
    toy.require_exact(&[Perf::DEBIAN], "moved");
}

#[test]
fn odd_headers_and_the_other_byte_order_are_read() {
    let toy = Toy::recorded(&[]);
    rewrite(
        &toy.dump(),
        Endian::Little,
        |header| Header { version: 2, flags: 0xdead_beee, ..header },
        |time| time,
    );
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN], "odd header");
    says(
        &toy.scratch.jitperf(&["check"]).arg(toy.dump()).succeed(),
        &["version 2", "unknown flags", "offset 32"],
    );

    rewrite(&toy.dump(), Endian::Big, |header| header, |time| time);
    toy.inject(&[]);
    toy.require_exact(&Perf::ALL, "big-endian");
}

#[test]
fn records_after_damage_are_used() {
    let toy = Toy::recorded(&["extras=10", "generations=2"]);
    let bytes = fs::read(toy.dump()).unwrap();
    let third = Dump::parse(&bytes).unwrap().records().nth(2).unwrap().unwrap().offset as usize;
    // As after a fork: part of a record, then earlier bytes again. And a kill has torn the end.
    fs::write(toy.dump(), [&bytes[..third + 30], &bytes[50..], &bytes[40..70]].concat()).unwrap();
    says(&toy.inject(&[]), &[&format!("offset {third} "), "ends in the middle of a record", "remedy"]);
    toy.require_exact(&[Perf::DEBIAN], "damaged");
    assert_eq!(toy.scratch.jitperf(&["check"]).arg(toy.dump()).finish().status.code(), Some(1));
}

#[test]
fn a_dump_can_be_read_while_it_is_written() {
    let toy = Toy::compile(&[]);
    let mut writer =
        toy.scratch.command(&toy.program).args(["extras=300000", "generations=0"]).spawn().unwrap();
    let dump = toy.scratch.path(format!("jit-{}.dump", writer.id()));
    let mut counts = Vec::new();
    loop {
        let finished = writer.try_wait().unwrap().is_some();
        if fs::metadata(&dump).is_ok_and(|metadata| metadata.len() > 40) {
            let listing = toy.scratch.jitperf(&["dump"]).arg(&dump).succeed();
            let loads = listing.lines().skip(2);
            assert!(
                loads.clone().enumerate().all(|(index, line)| line.ends_with(&format!(": extra_{index}")))
            );
            counts.push(loads.count());
        }
        if finished {
            break;
        }
    }
    assert!(counts.is_sorted() && counts.last() == Some(&300_000), "{counts:?}");
}

#[test]
fn a_later_load_without_a_name_does_not_hide_the_runtimes_own() {
    let toy = Toy::recorded(&[]);
    let bytes = fs::read(toy.dump()).unwrap();
    let dump = Dump::parse(&bytes).unwrap();
    let mut writer = Writer::new(Vec::new(), Endian::Little);
    writer.header(dump.header());
    for entry in dump.records().map(Result::unwrap) {
        let Record::Load(load) = entry.record else { panic!("{entry:?}") };
        let name = format!("jit_{:#x}", load.code_addr);
        writer.load(entry.timestamp + 1, &jitdump_format::Load { name: name.as_bytes(), ..load });
    }
    fs::write(toy.scratch.path("second"), writer.into_inner()).unwrap();
    says(&toy.inject(&["--dump", toy.dump().to_str().unwrap(), "--dump", "second"]), &["8 JIT functions"]);
    toy.require_exact(&[Perf::DEBIAN], "two dumps");
}

#[test]
fn one_bad_dump_does_not_spoil_another() {
    let toy = Toy::compile(&[]);
    let script = "mkdir bad; ./toy_jit dir=bad ms=1; echo junk junk > bad/$(ls bad); ./toy_jit";
    Perf::DEBIAN.record(&toy.scratch, Toy::DWARF).args(["sh", "-c", script]).succeed();
    says(&toy.inject(&[]), &["bad/jit-", "not a jitdump"]);
    let mut samples = Perf::DEBIAN.samples(&toy.scratch, "out.data");
    let good = samples[samples.len() / 2].pid;
    samples.retain(|sample| sample.pid == good);
    Chain::new(&["leaf_0", "inner_0", "middle_0", "outer_0"])
        .called_by(&["run_0", "main"])
        .score(&samples)
        .require(100.0, "the good one");
}

#[test]
fn a_recording_on_perfs_own_clock_still_gives_names() {
    let toy = Toy::compile(&[]);
    toy.record(Perf::DEBIAN, "--call-graph dwarf").succeed();
    says(&toy.inject(&[]), &["CLOCK_MONOTONIC", "-k 1"]);
    toy.require_exact(&Perf::ALL, "no -k 1");
}

#[test]
fn a_dump_that_is_a_day_off_still_gives_names() {
    let toy = Toy::recorded(&["fork"]);
    rewrite(&toy.dump(), Endian::Little, |header| header, |time| time + DAY);
    says(&toy.inject(&[]), &["not on the recording's clock", "CLOCK_MONOTONIC"]);
    toy.require_exact(&[Perf::DEBIAN], "a day late");
}

#[test]
fn code_that_is_logged_just_after_it_starts_to_run_is_named() {
    let toy = Toy::recorded(&[]);
    rewrite(&toy.dump(), Endian::Little, |header| header, |time| time + 30_000_000);
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN], "30 ms late");
    Score::of(&Perf::DEBIAN.samples(&toy.scratch, "out.data"), |sample| sample.has("leaf_0"))
        .require(80.0, "named");
}

#[test]
fn a_wrong_hardware_clock_flag_is_seen_through() {
    let toy = Toy::recorded(&["generations=3"]);
    rewrite(
        &toy.dump(),
        Endian::Little,
        |header| Header { flags: Header::ARCH_TIMESTAMP, ..header },
        |time| time,
    );
    says(&toy.inject(&[]), &["hardware clock", "fit CLOCK_MONOTONIC"]);
    toy.require_exact(&[Perf::DEBIAN], "wrong flag");
}

/// Virtual machines often give perf no way to convert the counter, so the test supplies one.
#[test]
fn hardware_timestamps_are_converted() {
    const THREAD_MAP: u8 = 73;
    const TIME_CONV: u8 = 79;
    const USE_CLOCKID: u64 = 1 << 25;
    let toy = Toy::recorded(&["generations=3"]);
    let mut recording = fs::read(toy.scratch.path("perf.data")).unwrap();
    let word = |bytes: &[u8], at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap());
    let flags_at = word(&recording, 24) as usize + 40;
    let flags = word(&recording, flags_at) & !USE_CLOCKID;
    recording[flags_at..][..8].copy_from_slice(&flags.to_le_bytes());
    let mut at = word(&recording, 40) as usize;
    while recording[at] != THREAD_MAP {
        at += (word(&recording, at) >> 48).max(8) as usize;
    }
    recording[at] = TIME_CONV;
    // nanoseconds = 1000 + (cycles * 256 >> 10)
    recording[at + 8..at + 32].copy_from_slice([10, 256, 1000].map(u64::to_le_bytes).as_flattened());
    fs::write(toy.scratch.path("perf.data"), recording).unwrap();
    rewrite(
        &toy.dump(),
        Endian::Little,
        |header| Header { flags: Header::ARCH_TIMESTAMP, ..header },
        |time| (time - 1000) * 4,
    );
    assert!(!toy.inject(&[]).contains("clock"));
    toy.require_exact(&[Perf::DEBIAN], "converted");

    toy.record(Perf::DEBIAN, "--call-graph dwarf").arg("counter").succeed();
    toy.inject(&[]);
    toy.require_exact(&[Perf::DEBIAN], "the real counter");
}

#[test]
fn a_container_that_has_exited_gives_names() {
    let toy = Toy::compile(&[]);
    fs::create_dir_all(toy.scratch.path("container/mnt")).unwrap();
    let script = "mount --bind container/mnt /mnt && exec ./toy_jit dir=/mnt generations=2";
    let unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount", "sh", "-c", script];
    Perf::DEBIAN.record(&toy.scratch, Toy::DWARF).args(unshare).succeed();
    says(&toy.inject(&[]), &["/mnt/jit-1.dump", "is missing", "--symfs"]);
    for options in [["--symfs", "container"], ["--dump", "container/mnt/jit-1.dump"]] {
        toy.inject(&options);
        toy.require_exact(&[Perf::DEBIAN, Perf::LIBDW], options);
    }
}
