//! How the preload library, which has other hooks besides this interface, takes part in the calls.

use std::sync::OnceLock;

use jitperf_agent::FunctionId;

/// For jitperf's own preload library; no part of the stable interface.
#[derive(Debug)]
pub struct Observer {
    /// Whether the C interface is switched on. The header remembers the first answer.
    pub is_on: fn() -> bool,
    /// Hears of each logged function, and gets its first bytes.
    pub logged: fn(FunctionId, &[u8]),
}

impl Observer {
    /// How many bytes it gets at most.
    pub const HEAD: usize = 256;
}

/// Set at most once, before the first call.
pub static OBSERVER: OnceLock<Observer> = OnceLock::new();

#[inline]
pub(crate) fn allows_logging() -> bool {
    OBSERVER.get().is_none_or(|observer| (observer.is_on)())
}
