//! Has the [`sampler`] read the frames that a VM has declared, to our agent or to one that the VM has linked.
#![allow(unsafe_code)]

use jitperf_chain::{ChainWalker, DeclaredVm};

use crate::guard::as_guest;
use crate::sampler::{self, Rank};

/// The agent calls this with the address of its section. Agents of every later release look for this name.
#[unsafe(no_mangle)]
extern "C" fn jitperf_frames_declared_v1(section: usize) {
    as_guest(|| {
        sampler::mailbox_address()?;
        let vm = DeclaredVm::identify(&sampler::own_space(), section as u64)?;
        sampler::start::<ChainWalker<_>>(vm.ok(), Rank::Main)
    });
    sampler::unblock_signal();
}
