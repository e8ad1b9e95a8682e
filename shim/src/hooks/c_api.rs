//! The C interface. Its functions are those of `jitperf-capi`, exported again from here.
//!
//! A runtime that calls it gets what it asked for, even if another hook has seen the code.

use jitperf::{OBSERVER, Observer};
use jitperf_agent::FunctionId;

use crate::seen;
use crate::settings::Hook;

/// Asks the C interface to tell us of each function that it logs.
pub(crate) fn observe() {
    let _set_already = OBSERVER.set(Observer { is_on: || Hook::CApi.is_on(), logged });
}

/// `head` is the first bytes of the function's code.
fn logged(id: FunctionId, head: &[u8]) {
    seen::remember(Hook::CApi, id.address(), head);
    Hook::CApi.fired(format_args!("{} bytes at {:#x}", id.size(), id.address()));
}
