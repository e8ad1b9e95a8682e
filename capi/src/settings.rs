//! From the header's `jitperf_settings` to the agent's [`Settings`].

use std::ffi::{OsStr, c_char};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;

use jitperf_agent::{Backend, Error, Settings};

use crate::argument::{Growing, string};

const BACKEND_MMAP: u32 = 1;
const BACKEND_WRITEV: u32 = 2;

const START_DISABLED: u64 = 1;
const NO_STOCK_PERF: u64 = 2;
const BACKGROUND_THREAD: u64 = 4;
const ARCH_TIMESTAMP: u64 = 8;
const QUIET: u64 = 16;
const IGNORE_ENVIRONMENT: u64 = 32;
const DORMANT: u64 = 64;
const UNWINDER: u64 = 128;
const DEBUGGER: u64 = 256;
const ALL_FLAGS: u64 = 511;

/// `jitperf_settings`.
#[repr(C)]
#[derive(Debug)]
pub struct CSettings {
    struct_size: usize,
    directory: *const c_char,
    max_size: u64,
    mode: u32,
    backend: u32,
    flags: u64,
}

// SAFETY: it starts with its size, and holds only integers and a raw pointer.
unsafe impl Growing for CSettings {
    const MIN_SIZE: usize = offset_of!(Self, max_size);
}

impl CSettings {
    /// `directory` must be null or a string.
    pub(crate) unsafe fn settings(&self) -> Result<Settings, Error> {
        if self.flags & !ALL_FLAGS != 0 {
            return Err(Error::Invalid("flags holds an unknown flag"));
        }
        let has = |flag| self.flags & flag != 0;
        let mut settings = if has(IGNORE_ENVIRONMENT) {
            Settings::default()
        } else if has(UNWINDER | DEBUGGER) {
            Settings::from_env_or_disabled()
        } else {
            Settings::from_env()?
        };
        // SAFETY: the caller's promise.
        if let Some(directory) = unsafe { string(self.directory) } {
            settings.directory = Some(OsStr::from_bytes(directory).into());
        }
        if self.max_size != 0 {
            settings.max_size = self.max_size;
        }
        match self.mode {
            0 => {}
            mode @ ..=0o777 => settings.mode = mode,
            _ => return Err(Error::Invalid("mode holds more than permissions")),
        }
        match self.backend {
            0 => {}
            BACKEND_MMAP => settings.backend = Backend::Mmap,
            BACKEND_WRITEV => settings.backend = Backend::Writev,
            _ => return Err(Error::Invalid("backend is unknown")),
        }
        settings.enabled &= !has(START_DISABLED);
        settings.dormant |= has(DORMANT);
        settings.stock_perf &= !has(NO_STOCK_PERF);
        settings.background_thread |= has(BACKGROUND_THREAD);
        settings.arch_timestamp |= has(ARCH_TIMESTAMP);
        settings.quiet |= has(QUIET);
        settings.unwinder |= has(UNWINDER);
        settings.debugger |= has(DEBUGGER);
        Ok(settings)
    }
}
