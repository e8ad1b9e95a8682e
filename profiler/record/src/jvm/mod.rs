//! Loads the preload library into a running HotSpot JVM, through its attach mechanism.
//!
//! Everything in the JVM's file system is done as the JVM's user, which JDK 8 insists on, and is removed at once.

mod hotspot;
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
use jitperf_target::Target;
use jitperf_target::procfs::{self, MemoryMap};

use self::hotspot::HotSpot;
use self::library::Library;

/// The longest wait for each step of a JVM's start, and for an answer.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const STILL_STARTING: &str = "it is still starting";

/// A JVM that has the library, with an agent that is dormant unless it had one before.
pub(crate) struct Jvm {
    pub(crate) target: Target,
    /// The name by which the JVM's loader knows the library.
    library: PathBuf,
}

enum Answer {
    Loaded,
    StillStarting,
}

impl Jvm {
    /// Whether the process has a JVM, or is Java's launcher and about to load one.
    pub(crate) fn is_in(pid: u32) -> bool {
        ["libjvm.so", "libjli.so"].iter().any(|name| !mappings_of(pid, name).is_empty())
    }

    pub(crate) fn attach(pid: u32) -> Result<Self> {
        let hotspot = wait_for(pid, STILL_STARTING, || HotSpot::find(pid))?;
        let target = Target::of(pid).context("it has ended, or is another user's")?;
        let library = Library::provide(&target)?;
        let mut option = OsString::from("dormant");
        if let Some(directory) = &library.directory_for_dumps {
            option.push("=");
            option.push(directory);
        }
        wait_for(pid, STILL_STARTING, || {
            let answer = load(listener::connect_or_start(&target, &hotspot)?, &library.name, &option)?;
            Ok(matches!(answer, Answer::Loaded).then_some(()))
        })?;
        Ok(Self { target, library: library.name.clone() })
    }

    /// Has the agent log all that the JVM has. Wake it first.
    pub(crate) fn replay(&self) -> Result<()> {
        let stream = listener::connect(&self.target).context("it no longer listens")?;
        load(stream, &self.library, "replay".as_ref()).map(drop)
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

/// The first mapping of each file with this name, also if the file has been deleted.
fn mappings_of(pid: u32, name: &str) -> Vec<MemoryMap> {
    let has_name =
        |path: &Path| jitperf_engine::mapped_file::path_of(path.as_os_str().as_bytes()).ends_with(name);
    let mut mappings = procfs::mappings(pid).unwrap_or_default();
    mappings.retain(|map| map.offset == 0 && procfs::path_of(map).is_some_and(has_name));
    mappings
}
