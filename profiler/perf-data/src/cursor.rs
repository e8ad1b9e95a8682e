//! Reads fields without ever going out of bounds.

/// Reads little-endian fields off the front of a slice. A field that is not all there gives `None`.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self(bytes.get(offset..).unwrap_or_default())
    }

    #[inline]
    pub(crate) fn take(&mut self, size: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(size).ok()?)
    }

    /// Takes `count` words of 8 bytes.
    #[inline]
    pub(crate) fn words(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        Some(self.take(count.checked_mul(8)?)?.as_chunks().0)
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(*self.take(2)?.first_chunk()?))
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.take(4)?.first_chunk()?))
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.take(8)?.first_chunk()?))
    }

    /// The bytes that have been read since the cursor was at `earlier`.
    #[inline]
    pub(crate) fn read_since(self, earlier: Self) -> &'a [u8] {
        &earlier.0[..earlier.0.len() - self.0.len()]
    }

    /// What is left, up to the first NUL.
    #[inline]
    pub(crate) fn text(self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }

    /// A string as the features have them: a size, then that many bytes with padding.
    #[inline]
    pub(crate) fn sized_text(&mut self) -> Option<&'a [u8]> {
        let size = self.u32()?;
        Some(Self(self.take(size.into())?).text())
    }
}
