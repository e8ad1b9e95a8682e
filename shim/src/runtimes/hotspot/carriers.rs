//! Has the [`sampler`] copy the frozen frames of virtual threads at each sample.
//!
//! That takes a signal for each sample. So it starts only with the first thread that carries virtual threads.

use std::sync::OnceLock;

use jitperf_chain::LoadedBinary;
use jitperf_hotspot::{Carriers, Continuations, FrozenFrameWalker, TableSymbols, Tables};

use super::ffi::{ClassRef, Jvmti};
use crate::sampler::{self, Rank};
use crate::sys::LoadedLibrary;

const CARRIER_CLASS: &str = "Ljdk/internal/misc/CarrierThread;";

/// It holds `None` if this JVM's frozen frames cannot be read.
static CARRIERS: OnceLock<Option<Carriers>> = OnceLock::new();

/// Runs in each new Java thread. `class` is the class of its `Thread` object.
pub(super) fn thread_has_started(jvmti: Jvmti, class: ClassRef) -> Option<()> {
    if jvmti.descriptor(class)? != CARRIER_CLASS {
        return None;
    }
    sampler::mailbox_address()?;
    let mut is_first = false;
    let carriers = CARRIERS.get_or_init(|| {
        is_first = true;
        read_layout(jvmti)
    });
    let carriers = carriers.as_ref()?;
    if is_first {
        sampler::start::<FrozenFrameWalker>(Some(carriers), Rank::Incidental)?;
    }
    carriers.add(&sampler::own_space(), jitperf_guest::thread_id())
}

fn read_layout(jvmti: Jvmti) -> Option<Carriers> {
    let jvm = LoadedLibrary::at(jvmti.address_in_jvm())?;
    let symbols = TableSymbols::find(&|name| LoadedBinary::symbol(&jvm, name))?;
    let space = sampler::own_space();
    Continuations::new(&space, &Tables::read(&space, &symbols)?).map(Carriers::new)
}
