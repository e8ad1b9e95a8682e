use crate::End;

/// What is known of the sampled thread's memory.
pub trait Memory {
    /// The little-endian word of `size` bytes at an address, or why a walk cannot have it.
    fn word(&self, address: u64, size: u8) -> Result<u64, End>;
}

/// The top of a stack, as a sample holds it.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    /// The address of its first byte.
    pub start: u64,
    pub bytes: &'a [u8],
    /// Whether it ends because it is as large as was asked for, and not where the stack does.
    pub is_full: bool,
}

impl Memory for StackCopy<'_> {
    #[inline]
    fn word(&self, address: u64, size: u8) -> Result<u64, End> {
        let offset = address.checked_sub(self.start).and_then(|offset| u32::try_from(offset).ok());
        let bytes = self.bytes.get(offset.ok_or(End::Lost)? as usize..).unwrap_or_default();
        let word = match size {
            4 => bytes.first_chunk().map(|word| u32::from_le_bytes(*word).into()),
            _ => bytes.first_chunk().map(|word| u64::from_le_bytes(*word)),
        };
        word.ok_or(if self.is_full { End::Cut } else { End::Lost })
    }
}
