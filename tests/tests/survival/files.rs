//! Disks, limits, directories and descriptors.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use jitdump_format::Logging;
use jitperf_tests::{Run, built};

use crate::WRITERS;
use crate::host::{Host, is_trimmed, last_word};

/// Runs `until_failure` or its like: the host lives, and hears of the failure once.
#[track_caller]
fn assert_fails(command: &mut Command, errno: i32, words: &str) {
    let output = command.finish();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{output:?}");
    assert!(stdout.starts_with(&format!("{errno} ")) && stdout.contains(words), "{stdout}");
    assert!(stderr.lines().count() == 1 && stderr.contains(words), "{stderr}");
}

/// The dump has used its room to within one group, and says why it ends if it has room for that.
#[track_caller]
fn assert_filled(host: &Host, room: u64, reason: Logging) {
    let dump = host.only_dump();
    let (said, end) = last_word(&dump);
    assert_eq!(said, (end + Logging::SIZE as u64 <= room).then_some(reason));
    assert!((room - 1600..=room).contains(&dump.metadata().unwrap().len()) && is_trimmed(&dump));
    host.finish();
}

#[test]
fn a_full_disk_stops_logging() {
    let host = Host::new();
    let script = "mkdir -p small; mount -t tmpfs -o size=3m none small
        JITPERF_DIR=small $0 until_failure; cp -r small/* .";
    for writer in WRITERS {
        assert_fails(host.with_own_mounts(script).envs([writer]), libc::ENOSPC, "No space left");
        assert_filled(&host, 3 << 20, Logging::WriteFailed);
    }
}

#[test]
fn the_file_size_limit_stops_logging() {
    let host = Host::new();
    for writer in WRITERS {
        assert_fails(host.command("file_size_limit").envs([writer]), libc::EFBIG, "ulimit -f");
        assert_filled(&host, 3_000_000, Logging::WriteFailed);
    }
}

#[test]
fn the_size_cap_stops_logging() {
    let host = Host::new();
    for writer in WRITERS {
        let mut command = host.command("until_failure");
        assert_fails(command.envs([writer, ("JITPERF_MAX_SIZE", "5001k")]), libc::EFBIG, "JITPERF_MAX_SIZE");
        assert_filled(&host, 5001 << 10, Logging::SizeCap);
    }
}

#[test]
fn the_warning_can_be_silenced_and_raises_no_signal() {
    let host = Host::new();
    let output =
        host.command("until_failure").env("JITPERF_MAX_SIZE", "9k").env("JITPERF_QUIET", "1").finish();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    host.finish();
    host.command("broken_stderr").env("JITPERF_MAX_SIZE", "9k").succeed();
    host.finish();
}

#[test]
fn a_setting_that_makes_no_sense_is_named() {
    let host = Host::new();
    assert_fails(
        host.command("until_failure").env("JITPERF_BACKEND", "fast"),
        libc::EINVAL,
        "JITPERF_BACKEND",
    );
    assert!(host.dumps().is_empty());
}

#[test]
fn an_unusable_directory_is_named_and_left_clean() {
    let host = Host::new();
    assert_fails(host.command("until_failure").env("JITPERF_DIR", "missing"), libc::ENOENT, "/missing");
    for (option, errno, words) in [("ro", libc::EROFS, "Read-only"), ("noexec", libc::EPERM, "as executable")]
    {
        let script = format!(
            "mkdir -p odd; mount -t tmpfs -o {option} none odd
            JITPERF_DIR=odd $0 until_failure; test -z \"$(ls odd)\""
        );
        assert_fails(&mut host.with_own_mounts(&script), errno, words);
    }
}

#[test]
fn a_noexec_tmp_gives_way_to_the_next_directory() {
    let host = Host::linked_with(built("libjitperf.a").to_str().unwrap());
    let script = "mount -t tmpfs none /var/tmp; mount -t tmpfs -o noexec none /tmp
        unset JITPERF_DIR JITDUMPDIR; ./survival some 0; cp -r /var/tmp/* .";
    host.with_own_mounts(script).succeed();
    host.finish();
}

#[test]
fn jitperf_dir_comes_before_jitdumpdir() {
    let host = Host::new();
    host.command("some 0").env("JITDUMPDIR", "missing").succeed();
    host.finish();
    host.command("some 0").env_remove("JITPERF_DIR").env("JITDUMPDIR", host.scratch.root()).succeed();
    host.finish();
}

#[test]
fn logging_goes_on_with_no_address_space_to_spare() {
    let host = Host::new();
    for writer in WRITERS {
        host.command("address_space_limit").envs([writer]).succeed();
        host.finish();
    }
}

/// A mapped dump has a tail of zeros until its process exits in order.
#[test]
fn writes_take_the_place_of_the_mapping_where_it_does_not_suit() {
    let host = Host::new();
    symlink("/bin/sh", host.scratch.path("samply")).unwrap();
    for (file_system, parent, mapped) in
        [("tmpfs", "sh", true), ("ramfs", "sh", false), ("tmpfs", "./samply", false)]
    {
        let script = format!(
            "mkdir -p own; mount -t {file_system} none own
            JITPERF_DIR=own {parent} -c \"$0 some and-vanish; exit\"; cp -r own/* ."
        );
        host.with_own_mounts(&script).succeed();
        assert_eq!(is_trimmed(&host.only_dump()), !mapped, "{file_system} under {parent}");
        host.finish();
    }
}

#[test]
fn a_daemon_that_reuses_descriptors_keeps_its_files_and_its_dump() {
    let host = Host::new();
    for writer in WRITERS {
        host.command("descriptors").envs([writer, ("JITPERF_DIR", ".")]).succeed();
        assert_eq!(fs::read(host.scratch.path("host")).unwrap(), b"");
        assert_eq!((host.dumps().len(), &host.returned()[..2]), (2, &[9001, 100][..]));
        host.finish();
    }
}

#[test]
fn only_the_owner_can_read_a_dump_unless_a_setting_says_otherwise() {
    let host = Host::new();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o7777;
    for (umask, setting, file, directory) in [("000", "", 0o600, 0o700), ("077", "644", 0o644, 0o755)] {
        let mut shell = host.scratch.command("sh");
        shell
            .args(["-c", &format!("umask {umask}; ./survival some 0")])
            .env("JITPERF_MODE", setting)
            .succeed();
        let dump = host.only_dump();
        assert_eq!((mode(&dump), mode(dump.parent().unwrap())), (file, directory));
        host.finish();
    }
}

/// Setgid and setuid programs are alike to the agent, and a setgid one can be made without being root.
#[test]
fn a_privileged_program_ignores_the_environment() {
    let host = Host::new();
    let ids = |option| host.scratch.command("id").arg(option).succeed();
    let (own, all) = (ids("-g"), ids("-G"));
    // Root may give a file to any group.
    let other = all.split_whitespace().find(|group| *group != own.trim()).unwrap_or_else(|| {
        jitperf_tests::needs_root();
        "1"
    });
    host.scratch.command("chgrp").arg(other).arg(&host.program).succeed();
    fs::set_permissions(&host.program, Permissions::from_mode(0o2755)).unwrap();
    let path = host.command("privileged").env("JITPERF_MAX_SIZE", "1").succeed();
    assert!(path.starts_with("/tmp/jitted-") && host.dumps().is_empty(), "{path}");
}
