//! Finds Lua in the process, and has the [`sampler`] read its frames at each sample.
//!
//! Lua calls no function of libc at its start that would tell it from other code. So it is found only if the program has it
//! from the start, and exports it.

use jitperf_chain::ChainWalker;

use super::RuntimeHooks;
use crate::guard::as_guest;
use crate::sampler::{self, Rank};
use crate::sys::{LoadedLibrary, is_linked};

pub(super) struct Lua;

impl RuntimeHooks for Lua {
    #[inline]
    fn before_main() {
        if is_linked!(lua_ident) {
            as_guest(start);
            sampler::unblock_signal();
        }
    }
}

#[cold]
fn start() -> Option<()> {
    sampler::mailbox_address()?;
    let lua = jitperf_lua::Lua::identify(&sampler::own_space(), &LoadedLibrary::program())?;
    sampler::start::<ChainWalker<_>>(lua.ok(), Rank::Incidental)
}
