//! One agent's trampolines, by number.
#![allow(unsafe_code)]

use std::io;

use super::region::{self, PER_BLOCK};
use crate::Trampoline;
use crate::platform::sys::trampoline::CODE;

const SIZE: usize = CODE.len();

/// Numbered trampolines, none of which is ever unmapped or rewritten.
#[derive(Default)]
pub(super) struct Arena {
    /// The address of each block, in ascending order.
    blocks: Vec<usize>,
}

impl Arena {
    /// The trampoline of this number, which is at most one more than any that has been asked for.
    pub(super) fn get(&mut self, number: usize) -> io::Result<Trampoline> {
        if number / PER_BLOCK == self.blocks.len() {
            self.blocks.try_reserve(1).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;
            self.blocks.push(region::new_block()?);
        }
        // SAFETY: each block is filled with trampolines, for good.
        Ok(unsafe { Trampoline::at(self.blocks[number / PER_BLOCK] + number % PER_BLOCK * SIZE) })
    }

    pub(super) fn number_of(&self, address: usize) -> Option<usize> {
        let block = self.blocks.partition_point(|&start| start <= address).checked_sub(1)?;
        let index = (address - self.blocks[block]) / SIZE;
        (index < PER_BLOCK).then_some(block * PER_BLOCK + index)
    }
}
