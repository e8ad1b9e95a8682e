//! The `.eh_frame` of one function.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use jitperf_cfi::eh_frame::{Pointers, Writer};

use super::library::{Library, Registration};
use super::windows::WindowTable;
use crate::platform::sys::CPU;

/// What an FDE has before its instructions: its length, the way to its CIE, its range, and an empty augmentation.
const FDE_HEADER_SIZE: usize = 4 + 4 + 2 * size_of::<usize>() + 1;

/// A CIE, one FDE and a zero word. Both libgcc and LLVM's libunwind take the address of that FDE as a table.
pub(super) struct FunctionTable {
    pub(super) code: Range<u64>,
    /// This comes before `bytes`, so that it is dropped first.
    registration: Option<Registration>,
    bytes: Vec<u8>,
    fde_offset: usize,
    instructions_size: usize,
    /// The windows that have held this function's rules. A thread may be reading one for as long as the function runs.
    pub(super) windows: Vec<Arc<WindowTable>>,
}

impl FunctionTable {
    pub(super) fn new(code: Range<u64>, instructions: &[u8]) -> Self {
        /// More than the CIE, the FDE's header, its padding and the zero word take.
        const FRAMING: usize = 64;
        let mut bytes = Vec::with_capacity(FRAMING + instructions.len());
        let mut writer = Writer::new(&mut bytes, CPU, 0, Pointers::Absolute, false);
        let fde_offset = writer.fde(code.start, (code.end - code.start) as u32, instructions) as usize;
        writer.finish();
        let instructions_size = instructions.len();
        Self { code, registration: None, bytes, fde_offset, instructions_size, windows: Vec::new() }
    }

    pub(super) fn instructions(&self) -> &[u8] {
        &self.bytes[self.fde_offset + FDE_HEADER_SIZE..][..self.instructions_size]
    }

    pub(super) fn fde_address(&self) -> usize {
        self.bytes.as_ptr().expose_provenance() + self.fde_offset
    }

    /// Gives the function an entry of its own, unless it has one. The entry ends when the table is dropped.
    pub(super) fn register_alone(&mut self, library: &'static Library) {
        if self.registration.is_none() {
            // SAFETY: the bytes are such a table, never change, and are dropped after the registration.
            self.registration = Some(unsafe { library.register(self.fde_address()) });
        }
    }
}
