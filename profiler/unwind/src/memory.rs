//! The memory that a walk reads.

use crate::End;

/// What is known of the sampled thread's memory.
pub trait Memory {
    /// The little-endian word of `size` bytes at an address, or how a walk that needs the word must end.
    fn word(&self, address: u64, size: u8) -> Result<u64, End>;
}

/// The top of a stack, as a sample holds it.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    /// The address of the first byte.
    pub start: u64,
    pub bytes: &'a [u8],
    /// Whether the copy has reached the size that was asked for, so that the stack may go on beyond it.
    pub is_full: bool,
}

impl Memory for StackCopy<'_> {
    #[inline]
    fn word(&self, address: u64, size: u8) -> Result<u64, End> {
        // An address below the copy or gigabytes above it is not on this stack, however large the copy was.
        let offset = address.checked_sub(self.start).ok_or(End::Lost)?;
        let offset = u32::try_from(offset).map_err(|_| End::Lost)?;
        let bytes = self.bytes.get(offset as usize..).unwrap_or_default();
        let word = match size {
            4 => bytes.first_chunk().map(|word| u32::from_le_bytes(*word).into()),
            _ => bytes.first_chunk().map(|word| u64::from_le_bytes(*word)),
        };
        word.ok_or(if self.is_full { End::Cut } else { End::Uncopied })
    }
}
