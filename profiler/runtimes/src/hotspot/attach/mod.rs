//! Loads the preload library into a running HotSpot JVM, through its attach mechanism.
//!
//! Everything in the JVM's file system is done as the JVM's user, which JDK 8 insists on, and is removed at once.

mod flags;
mod library;
mod listener;

use std::ffi::{OsStr, OsString};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jitperf_target::{Target, procfs};

use self::flags::RunningJvm;
use self::library::Library;
use crate::{Attachment, PreloadLibrary};

/// The longest wait for each step of a JVM's start, and for an answer.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const STILL_STARTING: &str = "it is still starting";

/// A JVM that has the library, with an agent that is dormant unless it had one before.
struct AttachedJvm {
    target: Target,
    /// The name by which the JVM's loader knows the library.
    library: PathBuf,
}

#[derive(PartialEq)]
enum Answer {
    Loaded,
    StillStarting,
}

pub(super) fn attach(pid: u32, preload: &dyn PreloadLibrary) -> Result<Box<dyn Attachment>> {
    let jvm = wait_for(pid, STILL_STARTING, || RunningJvm::find(pid))?;
    let target = Target::of(pid).context("it has ended, or is another user's")?;
    let library = Library::provide(&target, preload)?;
    let mut option = OsString::from("dormant");
    if let Some(directory) = &library.directory_for_dumps {
        option.push("=");
        option.push(directory);
    }
    wait_for(pid, STILL_STARTING, || {
        let answer = load(listener::connect_or_start(&target, &jvm)?, &library.name, &option)?;
        Ok((answer == Answer::Loaded).then_some(()))
    })?;
    Ok(Box::new(AttachedJvm { target, library: library.name.clone() }))
}

impl Attachment for AttachedJvm {
    fn replay(&self) -> Result<String> {
        let stream = listener::connect(&self.target).context("it no longer listens")?;
        load(stream, &self.library, "replay".as_ref())?;
        let pid = self.target.pid;
        Ok(format!(
            "in code that the JVM {pid} has compiled already, lines and inlined methods are only approximate"
        ))
    }
}

/// Has the JVM call the library's `Agent_OnAttach`. A connection serves for one request.
fn load(mut stream: UnixStream, library: &Path, option: &OsStr) -> Result<Answer> {
    const PROTOCOL: &[u8] = b"1";
    const IS_A_PATH: &[u8] = b"true";
    const LONGEST_ANSWER: u64 = 4096;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let words = [PROTOCOL, b"load", library.as_os_str().as_bytes(), IS_A_PATH, option.as_bytes(), b""];
    stream.write_all(&words.join(&0))?;
    let mut answer = Vec::new();
    stream.take(LONGEST_ANSWER).read_to_end(&mut answer).context("it does not answer")?;
    let answer = String::from_utf8_lossy(&answer);
    match answer.split_whitespace().collect::<Vec<_>>()[..] {
        ["0", "0"] | ["0", "return", "code:", "0"] => Ok(Answer::Loaded),
        // The library has waited for the JVM in vain, and gives JNI's code for that.
        ["0", "-2"] | ["0", "return", "code:", "-2"] => bail!(STILL_STARTING),
        // Newer JVMs notice it by themselves.
        _ if answer.contains("live phase") => Ok(Answer::StillStarting),
        _ => bail!("it answers {:?}", answer.trim()),
    }
}

/// Repeats `attempt` until it gives something or fails. `cause` is the error if neither comes in time.
fn wait_for<T>(pid: u32, cause: &'static str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt()? {
            return Ok(result);
        }
        ensure!(procfs::is_running(pid), "it has ended");
        ensure!(start.elapsed() < TIMEOUT, cause);
        thread::sleep(POLL_INTERVAL);
    }
}
