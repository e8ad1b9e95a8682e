//! Reaches the thread of a JVM that listens for tools.
//!
//! HotSpot starts that thread if it gets SIGQUIT while a trigger file exists. In any other state the signal would kill
//! the process or make it print its threads, so it is sent only when that state is certain.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use jitperf_target::{Target, Temporary, procfs};
use rustix::process::{Pid, Signal, kill_process};

use super::flags::RunningJvm;
use super::{POLL_INTERVAL, STILL_STARTING, TIMEOUT, wait_for};

/// What the wait for a JVM's start has led to.
enum Found {
    Listening(UnixStream),
    /// It is safe to send the signal while this file exists.
    Trigger(Temporary),
}

fn socket_path(target: &Target) -> PathBuf {
    format!("/tmp/.java_pid{}", target.own_pid).into()
}

pub(super) fn connect(target: &Target) -> io::Result<UnixStream> {
    target.connect(&socket_path(target))
}

/// `None` if nobody listens. The socket of an earlier JVM with this pid may still be there.
fn try_to_connect(target: &Target) -> Result<Option<UnixStream>> {
    match connect(target) {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot use its {}", socket_path(target).display())),
    }
}

pub(super) fn connect_or_start(target: &Target, jvm: &RunningJvm) -> Result<UnixStream> {
    let found = wait_for(target.pid, STILL_STARTING, || {
        if let Some(stream) = try_to_connect(target)? {
            return Ok(Some(Found::Listening(stream)));
        }
        if !takes_the_signal(target, jvm)? {
            return Ok(None);
        }
        Ok(make_trigger(target)?.map(Found::Trigger))
    })?;
    let _trigger = match found {
        Found::Listening(stream) => return Ok(stream),
        Found::Trigger(trigger) => trigger,
    };
    // Just after it has started to take signals, a JVM removes any socket of its name as stale.
    thread::sleep(POLL_INTERVAL);
    kill_process(Pid::from_raw(target.pid.cast_signed()).context("no such process")?, Signal::QUIT)?;
    wait_for(target.pid, "it does not listen", || try_to_connect(target))
}

/// False if that may still come, and an error if it will not.
fn takes_the_signal(target: &Target, jvm: &RunningJvm) -> Result<bool> {
    let pid = target.pid;
    let flags = jvm.signal_flags(target);
    ensure!(!flags.is_some_and(|flags| flags.disables_attach), "it runs with -XX:+DisableAttachMechanism");
    if has_listener(target) {
        let socket = socket_path(target);
        if !target.open(&socket).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(false);
        }
        let makes_another = jvm.restarts_listener && !flags.is_some_and(|flags| flags.leaves_signals_alone);
        ensure!(makes_another, "its socket {} has been removed, and it makes no other", socket.display());
    }
    let is_caught = procfs::status(pid).is_some_and(|it| it.sigcgt & 1 << (Signal::QUIT.as_raw() - 1) != 0);
    // Newer JVMs shorten a long name in its middle.
    let names = ["Signal Dispatch", "Signal ..atcher"];
    let is_dispatcher = |tid| procfs::stat(tid).is_some_and(|thread| names.contains(&&*thread.comm));
    let has_dispatcher = !jvm.names_threads || procfs::threads(pid)?.into_iter().any(is_dispatcher);
    if !is_caught || !has_dispatcher {
        return Ok(false);
    }
    let Some(flags) = flags else {
        bail!("its memory cannot be read and it shares no counters, so it may not expect a signal; use sudo");
    };
    // A JVM with `-Xrs` listens by itself, and the handler is then the program's.
    if flags.leaves_signals_alone {
        return Ok(false);
    }
    ensure!(procfs::stat(pid).is_some_and(|it| !matches!(it.state, 'T' | 't')), "it is stopped");
    Ok(true)
}

/// Cleaners of `/tmp` remove the sockets of JVMs that have run for long.
fn has_listener(target: &Target) -> bool {
    // The socket is bound under this name, and then renamed.
    let bound = procfs::unix_sockets_bound_to(target.pid, &format!("/.java_pid{}.tmp", target.own_pid));
    let descriptors = target.descriptor_names();
    bound.iter().any(|inode| descriptors.contains(&format!("socket:[{inode}]").into()))
}

/// `None` while another tool's trigger is there. Its signal will start the listener, and a second one would do harm.
fn make_trigger(target: &Target) -> Result<Option<Temporary>> {
    let path = PathBuf::from(format!("/tmp/.attach_pid{}", target.own_pid));
    let made = match target.create_file(&path, &[]) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            remove_if_stale(target, &path).map(|()| None)
        }
        result => result.map(Some),
    };
    made.with_context(|| format!("cannot make its {}", path.display()))
}

fn remove_if_stale(target: &Target, trigger: &Path) -> io::Result<()> {
    match target.open_by_name(trigger).and_then(|file| file.metadata()?.modified()) {
        Ok(made) if made.elapsed().is_ok_and(|age| age < TIMEOUT / 2) => Ok(()),
        Ok(_) => target.remove(trigger),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
