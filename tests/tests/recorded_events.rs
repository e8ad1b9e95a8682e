//! Records that this machine's kernel, or its perfs, do not write by themselves.

use std::fs;

use jitperf_tests::{Chain, Perf, Run, Scratch, Toy, built};

const SAMPLE: u32 = 9;

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn record(kind: u32, misc: u16, body: &[u64]) -> Vec<u8> {
    let header = u64::from(kind) | u64::from(misc) << 32 | (8 + 8 * body.len() as u64) << 48;
    [header].iter().chain(body).flat_map(|word| word.to_le_bytes()).collect()
}

/// Replaces each sample of `perf.data`, given as its words after the header. The features are dropped.
fn rewrite_samples(scratch: &Scratch, mut replace: impl FnMut(Vec<u64>) -> Vec<u8>) {
    let bytes = fs::read(scratch.path("perf.data")).unwrap();
    let (start, size) = (word(&bytes, 40) as usize, word(&bytes, 48) as usize);
    let (mut out, mut at) = (bytes[..start].to_vec(), start);
    while at < start + size {
        let record = &bytes[at..][..(word(&bytes, at) >> 48) as usize];
        match word(record, 0) as u32 {
            SAMPLE => out.extend(replace((8..record.len()).step_by(8).map(|at| word(record, at)).collect())),
            _ => out.extend(record),
        }
        at += record.len();
    }
    let size = (out.len() - start) as u64;
    out[48..56].copy_from_slice(&size.to_le_bytes());
    out[72..104].fill(0);
    fs::write(scratch.path("perf.data"), out).unwrap();
}

/// Makes the first event of `perf.data` one that counts page faults, whose periods are no times.
fn make_it_count_page_faults(scratch: &Scratch) {
    const TYPE_SOFTWARE: u32 = 1;
    const PAGE_FAULTS: u64 = 2;
    let mut bytes = fs::read(scratch.path("perf.data")).unwrap();
    let attr = word(&bytes, 24) as usize;
    bytes[attr..attr + 4].copy_from_slice(&TYPE_SOFTWARE.to_le_bytes());
    bytes[attr + 8..attr + 16].copy_from_slice(&PAGE_FAULTS.to_le_bytes());
    fs::write(scratch.path("perf.data"), bytes).unwrap();
}

#[test]
fn shares_follow_the_periods_as_in_perf() {
    let toy = Toy::compile(&[]);
    toy.record(Perf::DEBIAN, "-k 1").args(["generations=2", "ms=150"]).succeed();
    let samples = Perf::DEBIAN.samples(&toy.scratch, "perf.data");
    let (count, middle) = (samples.len(), samples[samples.len() / 2].time);
    assert_eq!(toy.scratch.stacks("perf.data").len(), count, "with equal periods, folded counts are samples");
    rewrite_samples(&toy.scratch, |mut words| {
        words[3] = if words[2] < middle { 100 } else { 900 };
        record(SAMPLE, 2, &words)
    });
    make_it_count_page_faults(&toy.scratch);
    toy.inject(&[]);
    let share = |table: &str| -> f64 {
        let row = table.lines().find(|row| row.contains("leaf_1")).expect(table);
        row.trim().split('%').next().unwrap().parse().unwrap()
    };
    let theirs = share(
        &Perf::DEBIAN
            .command(&toy.scratch)
            .args("report -i out.data --stdio --sort sym".split(' '))
            .succeed(),
    );
    let report = |format| toy.scratch.jitperf(&["report", "--format", format]).succeed();
    assert!(theirs > 75.0 && (share(&report("top")) - theirs).abs() < 0.1, "{theirs}");
    let svg = report("svg");
    let title = svg.split("<title>leaf_1 (").nth(1).and_then(|rest| rest.split_once("samples, ")).unwrap().1;
    assert_eq!(title.split('%').next().unwrap().parse(), Ok(theirs));
    let weights = |name: &str| -> f64 {
        report("folded")
            .lines()
            .filter(|line| line.contains(name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    assert!((100.0 * weights("leaf_1") / weights("") - theirs).abs() < 0.1);

    // The event's periods are not taken for time.
    let firefox: serde_json::Value = serde_json::from_str(&report("firefox")).unwrap();
    assert!((firefox["meta"]["interval"].as_f64().unwrap() - 1.0).abs() < 0.1, "{}", firefox["meta"]);
    let weights = firefox["threads"][0]["samples"]["weight"].as_array().unwrap();
    let sum =
        |weights: &[serde_json::Value]| weights.iter().map(|weight| weight.as_f64().unwrap()).sum::<f64>();
    assert!((sum(&weights[..count / 2]) / sum(weights) - 0.1).abs() < 0.02);
}

#[test]
fn call_chains_that_come_in_later_records_are_joined_to_their_samples() {
    const USER: u64 = -512i64 as u64;
    const DEFERRED: u64 = -640i64 as u64;
    let scratch = Scratch::new();
    let program = scratch.compile("tests/programs/spin.c", &["-O0"]);
    Perf::DEBIAN.record(&scratch, "-k 1 -g").arg(program).succeed();
    let before = scratch.stacks("perf.data");
    Chain::new(&["spin", "hot"])
        .called_by(&["main"])
        .without_root()
        .score(&before)
        .require(95.0, "as recorded");
    rewrite_samples(&scratch, |words| {
        let (&[ip, ids, time, period, length], chain) = words.split_first_chunk().unwrap();
        assert_eq!(chain[0], USER);
        let later = [&[time, length - 1], &chain[1..], &[ids, time + 50_000_000]].concat();
        [record(SAMPLE, 2, &[ip, ids, time, period, 2, DEFERRED, time]), record(22, 2, &later)].concat()
    });
    assert_eq!(scratch.stacks("perf.data"), before);
}

#[test]
fn throttling_is_counted() {
    let toy = Toy::compile(&[]);
    toy.record(Perf::DEBIAN, "-k 1").succeed();
    let mut left = 3;
    rewrite_samples(&toy.scratch, |words| {
        left -= 1;
        let throttle = (left >= 0).then(|| record(5, 0, &[words[2], 0, 0, words[1], words[2]]));
        [record(SAMPLE, 2, &words), throttle.unwrap_or_default()].concat()
    });
    assert!(toy.inject(&[]).contains("throttled sampling 3 times"));
}

#[test]
fn endless_input_that_is_no_recording_is_refused_at_once() {
    let scratch = Scratch::new();
    for script in ["$0 report -i /dev/zero", "yes | $0 inject -i - -o out.data"] {
        let output = scratch
            .command("sh")
            .args(["-c", &format!("ulimit -f 100; {script}")])
            .arg(built("jitperf"))
            .finish();
        assert!(String::from_utf8_lossy(&output.stderr).contains("not a perf recording"), "{output:?}");
    }
}
