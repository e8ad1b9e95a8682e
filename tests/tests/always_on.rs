//! `record --every`, `--keep` and `--push`, read by Go's pprof. The server is a mock on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Background, Run, Scratch, built, project, wait_for};
use serde_json::Value;

const SECRET: &str = "s3cr3t-t0ken";

/// The example VM, for far longer than a test takes.
fn recorder(scratch: &Scratch, arguments: &str) -> Command {
    let mut command = scratch.jitperf(&["record", "--every", "200ms", "-F", "199"]);
    command.args(arguments.split(' ')).arg("--").arg(built("example-vm")).args(["--rounds", "100000000"]);
    command.env("NO_PROXY", "*").env("no_proxy", "*");
    command
}

fn periods(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(scratch.path(folder)).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .filter(|path| path.to_string_lossy().ends_with(".pb.gz"))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn wait_for_more(scratch: &Scratch, folder: &str, more: usize) {
    let goal = periods(scratch, folder).len() + more;
    wait_for(|| (periods(scratch, folder).len() >= goal).then_some(()));
}

fn stop(recorder: Background) -> String {
    recorder.signal("TERM");
    let output = recorder.finish();
    assert_eq!(output.status.code(), Some(143), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Go reads every file, and none is missing between the first and the last.
#[track_caller]
fn assert_whole(scratch: &Scratch, files: &[PathBuf]) {
    let merged = scratch.command("go").args(["tool", "pprof", "-top"]).args(files).finish();
    let [top, complaints] = [merged.stdout, merged.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(top.contains("toy::squeeze") && !complaints.contains(".pb.gz"), "{top}{complaints}");
    let start = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_str().unwrap();
        name[17..23].parse::<f64>().unwrap()
    };
    let steps: Vec<_> =
        files.windows(2).map(|pair| (start(&pair[1]) - start(&pair[0])).rem_euclid(60.0)).collect();
    assert!(steps.iter().all(|step| (step - 0.2).abs() < 0.01), "{steps:?}");
}

fn server(scratch: &Scratch, arguments: &[&str]) -> (Background, u16) {
    let server = Background::start(
        scratch.command("python3").arg(project("tests/programs/mock_pyroscope.py")).args(arguments),
    );
    (server, wait_for(|| fs::read_to_string(scratch.path("port")).ok()?.parse().ok()))
}

#[test]
fn periods_outlast_a_full_disk_and_a_killed_recorder() {
    let scratch = Scratch::new();
    let recorder = Background::start(&mut recorder(&scratch, "-o p"));
    wait_for_more(&scratch, "p", 2);
    let limit = |size| {
        scratch
            .command("prlimit")
            .arg(format!("--pid={}", recorder.pid()))
            .arg(format!("--fsize={size}:"))
            .succeed()
    };
    limit("10");
    std::thread::sleep(std::time::Duration::from_secs(1));
    limit("unlimited");
    // The first of these are the queue's, and come at once.
    wait_for_more(&scratch, "p", 7);
    wait_for_more(&scratch, "p", 3);
    let rival = scratch.jitperf(&["record", "--every", "1s", "-o", "p", "--", "true"]).finish();
    assert!(String::from_utf8_lossy(&rival.stderr).contains("another recorder"), "{rival:?}");

    // The program runs on, and a new recorder finds its names.
    let program = recorder.child().to_string();
    recorder.signal("KILL");
    scratch
        .jitperf(&["record", "--every", "200ms", "-F", "199", "-d", "1", "-o", "again", "-p", &program])
        .succeed();
    recorder.signal_group("KILL");
    let messages = String::from_utf8(recorder.finish().stderr).unwrap();
    assert!(
        messages.contains("periods are kept") && messages.contains("it works again; 0 periods dropped"),
        "{messages}"
    );
    assert_whole(&scratch, &periods(&scratch, "p"));
    assert_whole(&scratch, &periods(&scratch, "again"));
}

#[test]
fn a_folder_keeps_the_newest_periods_and_reads_as_one_profile() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("p")).unwrap();
    ["notes.pb.gz", "2001-01-01T00-00-00.000Z.pb.gz"]
        .iter()
        .for_each(|name| fs::write(scratch.path("p").join(name), "x").unwrap());
    recorder(&scratch, "-o p --keep 5 -d 2").succeed();
    let files = periods(&scratch, "p");
    assert!(
        files.len() == 6
            && files[5].ends_with("notes.pb.gz")
            && fs::read_dir(scratch.path("p")).unwrap().count() == 6
    );
    assert_whole(&scratch, &files[..5]);

    let report = |arguments: &str| {
        let output = scratch.jitperf(&[]).args(arguments.split(' ')).finish();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let all = report("report -i p");
    assert!(
        ["jit      toy::squeeze\n", "checksum.toy:", "5 periods", "notes.pb.gz: "]
            .iter()
            .all(|it| all.contains(it)),
        "{all}"
    );
    assert!(report("report -i p --from 0.2 --to 0.6").contains("\n2 periods"));
    // Two periods are compared with three, by the second.
    let compared = report("diff p --split 0.4");
    assert!(compared.contains(" ms/s before") && compared.contains("toy::squeeze"), "{compared}");

    // Parca refuses ids with gaps, and a profile with no time.
    report("report -i p --ignore toy::mix -o some.pb.gz");
    let raw =
        scratch.command("go").args(["tool", "pprof", "-raw", "-symbolize=none", "some.pb.gz"]).succeed();
    let (locations, mappings) = raw.split_once("Locations\n").unwrap().1.split_once("Mappings\n").unwrap();
    let ids: Vec<usize> =
        locations.lines().filter_map(|line| line.trim().split_once(": 0x")?.0.parse().ok()).collect();
    assert!(raw.contains("Time: 2") && ids.len() > 3 && ids.iter().copied().eq(1..=ids.len()), "{raw}");
    let notes = scratch.command("readelf").arg("-n").arg(built("example-vm")).succeed();
    assert!(
        mappings.contains(notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap()),
        "{mappings}"
    );
}

#[test]
fn a_server_that_goes_away_refuses_or_hangs_gets_every_period_in_the_end() {
    let scratch = Scratch::new();
    let (first, port) = server(&scratch, &[]);
    let mut command =
        recorder(&scratch, &format!("-o p --push http://127.0.0.1:{port} --service shop --label zone=a&b"));
    let recorder =
        Background::start(command.env("JITPERF_PUSH_TOKEN", SECRET).env("JITPERF_PUSH_TENANT", "team"));
    wait_for_more(&scratch, "received", 2);
    assert!(
        !String::from_utf8_lossy(&fs::read(format!("/proc/{}/environ", recorder.child())).unwrap())
            .contains(SECRET)
    );
    drop(first);
    wait_for_more(&scratch, "p", 3);
    fs::write(scratch.path("answer"), "401").unwrap();
    let _second = server(&scratch, &[]);
    for answer in ["401", "hang"] {
        fs::write(scratch.path("next"), answer)
            .and_then(|()| fs::rename(scratch.path("next"), scratch.path("answer")))
            .unwrap();
        wait_for(|| scratch.path(format!("answered-{answer}")).exists().then_some(()));
        wait_for_more(&scratch, "p", 3);
    }
    fs::remove_file(scratch.path("answer")).unwrap();
    let messages = stop(recorder);
    assert!(messages.contains("401 Unauthorized") && !messages.contains(SECRET), "{messages}");
    assert_eq!(messages.matches(" delivered, 0 dropped").count(), 2, "{messages}");

    assert_eq!(sample_count(&scratch, "received"), sample_count(&scratch, "p"));
    let request: Value =
        serde_json::from_str(fs::read_to_string(scratch.path("requests")).unwrap().lines().next().unwrap())
            .unwrap();
    let fields = ["path", "name", "format", "authorization", "x-scope-orgid"]
        .map(|name| request[name].as_str().unwrap());
    assert_eq!(fields, ["/ingest", "shop{zone=a&b}", "pprof", &format!("Bearer {SECRET}"), "team"]);
    let [from, until] = ["from", "until"].map(|name| request[name].as_str().unwrap().parse::<u64>().unwrap());
    assert!(until - from <= 1 && std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - from < 300);
}

#[test]
fn tls_is_verified_and_what_cannot_be_sent_is_counted() {
    let scratch = Scratch::new();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock -keyout key.pem -out cert.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    scratch.command("openssl").args(make.split_whitespace()).succeed();
    let (_server, port) = server(&scratch, &["cert.pem", "key.pem"]);
    let push = |trusted: Option<&str>| {
        let mut command = recorder(&scratch, &format!("-d 0.5 --push https://127.0.0.1:{port}/ingest"));
        command.env("JITPERF_PUSH_USER", "user").env("JITPERF_PUSH_PASSWORD", "pass");
        let output = command.envs(trusted.map(|file| ("SSL_CERT_FILE", file))).finish();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let refused = push(None);
    assert!(
        refused.contains("certificate")
            && refused.contains("0 periods delivered, ")
            && !refused.contains(" 0 dropped"),
        "{refused}"
    );
    assert!(push(Some("cert.pem")).contains(" 0 dropped"));
    let requests = fs::read_to_string(scratch.path("requests")).unwrap();
    assert!(requests.contains("Basic dXNlcjpwYXNz") && requests.contains("example-vm{}"), "{requests}");

    for (arguments, cause) in [
        (format!("https://user:{SECRET}@127.0.0.1:{port}"), "no user, password"),
        (format!("https://127.0.0.1:{port} --label a=b,c"), "KEY=VALUE"),
    ] {
        let refusal =
            String::from_utf8(recorder(&scratch, &format!("-d 0.1 --push {arguments}")).finish().stderr)
                .unwrap();
        assert!(refusal.contains(cause) && !refusal.contains(SECRET), "{refusal}");
    }
}

fn sample_count(scratch: &Scratch, folder: &str) -> u64 {
    let heading = scratch.jitperf(&["report", "-n", "0", "-i", folder]).succeed();
    heading.split_once(": ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_large_period_arrives_in_parts_with_its_leaves_and_few_labels() {
    let scratch = Scratch::new();
    let (_server, port) = server(&scratch, &[]);
    let url = format!("http://127.0.0.1:{port}");
    let mut command =
        scratch.jitperf(&["record", "-F", "999", "--every", "1h", "-o", "p", "--push", &url, "--"]);
    command.arg("/usr/bin/python3").arg(project("tests/programs/python/many_stacks.py"));
    // This proxy is for other URLs.
    let output = command.env("HTTPS_PROXY", &url).env_remove("NO_PROXY").env_remove("no_proxy").finish();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(messages.contains("periods last 50 minutes") && !messages.contains("answers"), "{messages}");

    assert!(periods(&scratch, "received").len() > 1);
    assert_eq!(sample_count(&scratch, "received"), sample_count(&scratch, "p"));
    let stacks = scratch.stacks("received");
    assert!(stacks.iter().all(|stack| stack.frames.len() <= 1000));
    assert!(stacks.iter().any(|stack| stack.has("py::leaf") && stack.frames.len() >= 999));
    let threads = scratch.jitperf(&["report", "--by", "thread", "-i", "received"]).succeed();
    assert!(threads.contains("Thread-* (work)") && threads.lines().count() < 8, "{threads}");
}

#[test]
fn an_outage_that_is_answered_with_422_is_shown_and_loses_nothing() {
    let scratch = Scratch::new();
    fs::write(scratch.path("answer"), "outage").unwrap();
    let (_server, port) = server(&scratch, &[]);
    let recorder =
        Background::start(&mut recorder(&scratch, &format!("-o p --push http://127.0.0.1:{port}")));
    wait_for(|| scratch.path("answered-outage").exists().then_some(()));
    wait_for_more(&scratch, "p", 3);
    fs::remove_file(scratch.path("answer")).unwrap();
    let messages = stop(recorder);
    assert!(
        messages.contains("(no ingester is ready)") && messages.matches(", 0 dropped").count() == 2,
        "{messages}"
    );
    assert_eq!(sample_count(&scratch, "received"), sample_count(&scratch, "p"));
}
