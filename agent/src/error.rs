use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::UnwindError;

/// Why a call did nothing, or what was left out of a function that was logged.
///
/// [`Setting`](Self::Setting), [`Io`](Self::Io) and [`SizeCap`](Self::SizeCap) stop logging for good. The
/// others concern one call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An argument makes no sense; the text says how.
    Invalid(&'static str),
    /// The function's unwind info cannot be used.
    Unwind(UnwindError),
    /// A checked copy met memory that cannot be read.
    #[non_exhaustive]
    Unreadable {
        /// The start of the range.
        address: usize,
        /// The size of the range.
        size: usize,
    },
    /// The system had no memory for the records, or no descriptor for a checked copy, or no executable memory
    /// for a trampoline. Holds the `errno`.
    Exhausted(i32),
    /// The call came from a signal handler or a hook that interrupted the agent on the same thread, or from
    /// a child of `vfork`.
    Reentered,
    /// The global agent already has its settings.
    AlreadyConfigured,
    /// An earlier failure has stopped logging. [`Agent::failure`](crate::Agent::failure) has it.
    Stopped,
    /// An environment variable has a value that makes no sense.
    #[non_exhaustive]
    Setting {
        /// The variable.
        name: &'static str,
        /// What it may hold.
        expected: &'static str,
    },
    /// The system refused something that the dump needs.
    #[non_exhaustive]
    Io {
        /// What the agent tried to do.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        errno: i32,
    },
    /// The dump would outgrow [`Settings::max_size`](crate::Settings::max_size), which this holds, even without
    /// the records of dead code.
    SizeCap(u64),
}

impl Error {
    /// The nearest `errno`, as a positive number.
    pub fn errno(&self) -> i32 {
        match self {
            Self::Invalid(_) | Self::Unwind(_) | Self::Setting { .. } => libc::EINVAL,
            Self::Unreadable { .. } => libc::EFAULT,
            Self::Reentered => libc::EDEADLK,
            Self::AlreadyConfigured => libc::EALREADY,
            Self::Stopped => libc::ECANCELED,
            Self::Exhausted(errno) | Self::Io { errno, .. } => *errno,
            Self::SizeCap(_) => libc::EFBIG,
        }
    }

    /// Whether this is a failure that stops logging.
    pub fn stops_logging(&self) -> bool {
        matches!(self, Self::Setting { .. } | Self::Io { .. } | Self::SizeCap(_))
    }

    pub(crate) const NO_MEMORY: Self = Self::Exhausted(libc::ENOMEM);

    pub(crate) fn io(action: &'static str, path: &Path, cause: &io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), errno: cause.raw_os_error().unwrap_or(libc::EIO) }
    }
}

impl From<UnwindError> for Error {
    fn from(error: UnwindError) -> Self {
        Self::Unwind(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(problem) => f.write_str(problem),
            Self::Unwind(error) => error.fmt(f),
            Self::Unreadable { address, size } => {
                write!(f, "the {size} bytes at {address:#x} are not all readable")
            }
            Self::Exhausted(errno) => {
                write!(f, "the system lacks what the call needs: {}", io::Error::from_raw_os_error(*errno))
            }
            Self::Reentered => {
                f.write_str("the agent was called from inside itself, or from a child of vfork")
            }
            Self::AlreadyConfigured => {
                f.write_str("the agent is in use already; configure it before any other call")
            }
            Self::Stopped => f.write_str("an earlier failure has stopped logging"),
            Self::Setting { name, expected } => write!(f, "{name} must be {expected}"),
            Self::Io { action, path, errno } => {
                let remedy = match *errno {
                    libc::EFBIG => "raise the file size limit (ulimit -f)",
                    libc::EMFILE | libc::ENFILE => "raise the limit on open files (ulimit -n)",
                    libc::ENOMEM => "raise the memory limit (ulimit -v)",
                    #[cfg(unix)]
                    libc::ESTALE => "leave the dump in place while the program runs",
                    _ => "set JITPERF_DIR to a writable directory that has room and is not mounted noexec",
                };
                write!(f, "cannot {action} {path:?}: {}; {remedy}", io::Error::from_raw_os_error(*errno))
            }
            Self::SizeCap(cap) => {
                write!(f, "the dump has reached its size cap of {cap} bytes; raise JITPERF_MAX_SIZE")
            }
        }
    }
}

impl std::error::Error for Error {}
