//! Loads the preload library into a running HotSpot JVM, through its attach mechanism.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jitperf_engine::live::procfs::{self, MMapPath};
use rustix::process::{Pid, Signal, kill_process};

use crate::runtimes::shim;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A JVM that has the library, with an agent that is dormant unless it had one before.
pub(crate) struct Jvm {
    pub(crate) pid: u32,
    socket: PathBuf,
    /// As the JVM sees it.
    library: PathBuf,
}

fn libraries(pid: u32) -> impl Iterator<Item = PathBuf> {
    let mappings = procfs::mappings(pid).unwrap_or_default().into_iter();
    mappings.filter_map(|map| if let MMapPath::Path(path) = map.pathname { Some(path) } else { None })
}

impl Jvm {
    pub(crate) fn is_in(pid: u32) -> bool {
        libraries(pid)
            .any(|path| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libjvm.so")))
    }

    pub(crate) fn attach(pid: u32) -> Result<Self> {
        let own_pid = procfs::own_pid(pid).unwrap_or(pid);
        let tmp = procfs::seen_by(pid, Path::new("/tmp"));
        let socket = tmp.join(format!(".java_pid{own_pid}"));
        if UnixStream::connect(&socket).is_err() {
            start_listener(pid, own_pid, &tmp, &socket)?;
        }
        let jvm = Self { pid, socket, library: library_for(pid, &tmp)? };
        jvm.load("dormant").map(|()| jvm)
    }

    /// Has the agent log all that the JVM has. Wake it first.
    pub(crate) fn replay(&self) -> Result<()> {
        self.load("replay")
    }

    fn load(&self, option: &str) -> Result<()> {
        let mut stream =
            UnixStream::connect(&self.socket).context("it takes no connection from this user")?;
        let listener = rustix::net::sockopt::socket_peercred(&stream)?.pid;
        ensure!(listener.as_raw_nonzero().get() as u32 == self.pid, "another process has its socket");
        stream.set_read_timeout(Some(TIMEOUT))?;
        let words =
            [b"1", &b"load"[..], self.library.as_os_str().as_bytes(), b"true", option.as_bytes(), b""];
        stream.write_all(&words.join(&0))?;
        let mut answer = Vec::new();
        stream.take(4096).read_to_end(&mut answer).context("it does not answer")?;
        let answer = String::from_utf8_lossy(&answer);
        match answer.split_whitespace().collect::<Vec<_>>()[..] {
            ["0", "0"] | ["0", "return", "code:", "0"] => Ok(()),
            _ => bail!("it answers {:?}", answer.trim()),
        }
    }
}

/// A JVM listens once it has had a SIGQUIT while a certain file exists. The signal would kill another program, and
/// make a JVM that may not listen print its threads.
fn start_listener(pid: u32, own_pid: u32, tmp: &Path, socket: &Path) -> Result<()> {
    let is_caught = procfs::status(pid).is_some_and(|it| it.sigcgt & 1 << (Signal::QUIT.as_raw() - 1) != 0);
    let is_dispatcher = |&tid: &u32| procfs::stat(tid).is_some_and(|it| it.comm == "Signal Dispatch");
    // JDK 8 does not name its threads, but has counters.
    let counters = counters(tmp, own_pid);
    let is_hotspot = counters.is_some() || procfs::threads(pid)?.iter().any(is_dispatcher);
    ensure!(is_caught && is_hotspot, "it is still starting, or is not HotSpot");
    let find = memchr::memmem::find;
    let has_flag =
        |file| fs::read(format!("/proc/{pid}/{file}")).is_ok_and(|it| find(&it, b"+DisableAttach").is_some());
    let capability = |counters: Vec<u8>| {
        const NAME: &[u8] = b"sun.rt.jvmCapabilities";
        counters[find(&counters, NAME)? + NAME.len()..].iter().copied().find(|&byte| byte != 0)
    };
    let is_disabled =
        has_flag("cmdline") || has_flag("environ") || counters.and_then(capability) == Some(b'0');
    ensure!(!is_disabled, "it runs with -XX:+DisableAttachMechanism");

    let name = format!(".attach_pid{own_pid}");
    let _trigger = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(tmp)?;
    kill_process(Pid::from_raw(pid as i32).context("no such process")?, Signal::QUIT)?;
    let start = Instant::now();
    while UnixStream::connect(socket).is_err() {
        ensure!(start.elapsed() < TIMEOUT && procfs::is_running(pid), "it does not listen");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn counters(tmp: &Path, own_pid: u32) -> Option<Vec<u8>> {
    let folders = crate::directories::entries(tmp).into_iter();
    let mut folders =
        folders.filter(|it| it.file_name().is_some_and(|it| it.as_bytes().starts_with(b"hsperfdata_")));
    let open =
        |folder: PathBuf| jitperf_perf_data::contents::open_regular(&folder.join(own_pid.to_string())).ok();
    let mut bytes = Vec::new();
    folders.find_map(open)?.take(1 << 20).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// The copy that the JVM has already, ours if it can see that, or else a new one in its own `/tmp`.
fn library_for(pid: u32, tmp: &Path) -> Result<PathBuf> {
    if let Some(loaded) = libraries(pid).find(|path| path.ends_with(shim::NAME)) {
        return Ok(loaded);
    }
    let ours = shim::find(&std::env::temp_dir())?.context("there is no preload library")?;
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    let is_same_user = procfs::status(pid).is_some_and(|it| it.euid == rustix::process::geteuid().as_raw());
    if is_same_user && identity(&procfs::seen_by(pid, &ours)) == identity(&ours) {
        return Ok(ours);
    }
    let folder = tempfile::Builder::new().prefix("jitperf-library-").tempdir_in(tmp)?;
    fs::copy(&ours, folder.path().join(shim::NAME))?;
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
    Ok(Path::new("/tmp").join(folder.keep().file_name().unwrap_or_default()).join(shim::NAME))
}
