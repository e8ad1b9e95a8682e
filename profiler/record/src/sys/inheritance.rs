//! A supervisor such as systemd takes us for the service. This passes on to the command what was meant for it.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, ptr};

/// systemd names the process that may use its sockets and its watchdog. Any other ignores them.
const PID_VARIABLES: [&str; 3] = ["LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"];
/// A second name for the process, which is not checked where it is absent.
const PIDFD_VARIABLE: &str = "LISTEN_PIDFDID";
/// Room for the digits of a pid, and a zero.
const PID_ROOM: usize = 11;

/// Puts the command's pid into the variables that hold our pid. Nothing may change `command` after this.
///
/// That pid is known only after the fork, when `Command` has fixed the environment. So this does the `exec` itself.
pub(crate) fn pass_on_pid_variables(command: &mut Command) -> io::Result<()> {
    let ours = std::process::id().to_string();
    let names = Vec::from_iter(PID_VARIABLES.into_iter().filter(|name| env::var(name).as_ref() == Ok(&ours)));
    if names.is_empty() {
        return Ok(());
    }
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    variables.retain(|name, _| name != PIDFD_VARIABLE && !names.iter().any(|other| name == other));

    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words = words.map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let entry = |(name, value): (&OsString, &OsString)| {
        CString::new([&**name, value].join(OsStr::new("=")).as_bytes())
    };
    let entries = variables.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    let mut pid_entries =
        Vec::from_iter(names.iter().map(|name| [name.as_bytes(), b"=", &[0; PID_ROOM]].concat()));
    // The child must not allocate. Addresses stand for pointers, which could not go into the closure.
    let mut addresses = Vec::<usize>::with_capacity(words.len() + entries.len() + pid_entries.len() + 2);

    let exec = move || {
        for entry in &mut pid_entries {
            let start = entry.len() - PID_ROOM;
            write!(&mut entry[start..], "{}", std::process::id())?;
        }
        addresses.extend(words.iter().map(|word| word.as_ptr().expose_provenance()));
        addresses.push(0);
        addresses.extend(entries.iter().map(|entry| entry.as_ptr().expose_provenance()));
        addresses.extend(pid_entries.iter().map(|entry| entry.as_ptr().expose_provenance()));
        addresses.push(0);
        let list = |start: usize| ptr::from_ref(&addresses[start]).cast::<*const c_char>();
        // SAFETY: both lists are of live C strings, and end with a null pointer.
        unsafe { libc::execvpe(words[0].as_ptr(), list(0), list(words.len() + 1)) };
        Err(io::Error::last_os_error())
    };
    // SAFETY: the closure only fills memory that it has already, and makes async-signal-safe calls.
    unsafe { command.pre_exec(exec) };
    Ok(())
}

/// Lets go of the pipes and sockets that the command has inherited through us, apart from standard error. Their other
/// ends then see it when the command closes them, which is how some supervisors learn that a service is ready.
pub fn release_inherited_streams() -> io::Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        let Some(descriptor) = entry.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok()) else {
            continue;
        };
        let is_stream = fs::metadata(entry.path())
            .is_ok_and(|file| file.file_type().is_fifo() || file.file_type().is_socket());
        // SAFETY: all that this process has opened itself is closed at an `exec`, so nothing here owns the others.
        unsafe {
            if is_stream && descriptor != libc::STDERR_FILENO && libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(nothing.as_raw_fd(), descriptor);
            }
        }
    }
    Ok(())
}
