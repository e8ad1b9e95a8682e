//! Describes functions to gdb and LLDB through GDB's JIT interface, which is a list of ELF files in memory.

mod description;
mod files;
mod interface;

use std::ops::Range;

use description::Description;
use files::Files;
pub(super) use interface::if_linked;
use jitperf_guest::Shared;

use super::Listener;
use crate::{Error, Function};

static FILES: Shared<Files> = Shared::new();

struct Debugger;

impl Listener for Debugger {
    fn add(&self, function: &Function<'_>, rules: Option<&[u8]>) -> Result<(), Error> {
        let description = Description::new(function, rules);
        FILES.with(|files| files.add(description))
    }

    fn relocate(&self, code: Range<u64>, new_address: u64) -> Result<(), Error> {
        FILES.with(|files| match files.remove(&code)? {
            Some(description) => files.add(description.at(new_address)),
            None => Ok(()),
        })
    }

    fn remove(&self, code: Range<u64>) -> Result<(), Error> {
        FILES.with(|files| files.remove(&code).map(drop))
    }
}
