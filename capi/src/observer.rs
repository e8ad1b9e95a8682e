//! How the preload library, which has other hooks besides this interface, takes part in the calls.

use std::sync::OnceLock;

/// For jitperf's own preload library; no part of the stable interface.
#[derive(Debug)]
pub struct Observer {
    /// Whether the C interface is switched on. The header remembers the first answer.
    pub is_on: fn() -> bool,
    /// Hears of each logged function: where it runs, and its bytes.
    pub logged: fn(u64, &[u8]),
}

/// Set at most once, before the first call.
pub static OBSERVER: OnceLock<Observer> = OnceLock::new();

#[inline]
pub(crate) fn allows_logging() -> bool {
    OBSERVER.get().is_none_or(|observer| (observer.is_on)())
}
