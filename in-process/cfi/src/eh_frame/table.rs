use std::ops::Range;

/// An `.eh_frame` section, and the address from which its relative pointers count.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "eh-frame"), allow(dead_code, reason = "nothing can read it"))]
pub struct Table<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) address: u64,
    pub(super) big_endian: bool,
    pub(super) only: Option<usize>,
}

/// Where an FDE is, and what it covers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fde {
    /// Its offset in the table.
    pub offset: usize,
    /// The addresses of its code.
    pub code: Range<u64>,
}

impl<'a> Table<'a> {
    /// A little-endian table that was made to lie at `address`.
    pub fn new(bytes: &'a [u8], address: u64) -> Self {
        Self { bytes, address, big_endian: false, only: None }
    }

    /// Sets the byte order.
    #[must_use]
    pub fn big_endian(self, big: bool) -> Self {
        Self { big_endian: big, ..self }
    }

    /// Uses only the FDE at this offset, which saves searching a large table once for each function.
    #[must_use]
    pub fn only(self, fde_offset: usize) -> Self {
        Self { only: Some(fde_offset), ..self }
    }
}

#[cfg(not(feature = "eh-frame"))]
impl Table<'_> {
    pub(crate) fn rows(
        &self,
        _: crate::Cpu,
        _: u64,
        _: u32,
        _: &mut dyn FnMut(Range<u32>, &crate::Frame),
    ) -> Result<(), crate::Error> {
        Err(crate::Error::Table {
            offset: 0,
            problem: "cannot be read by a build without the feature `eh-frame`",
        })
    }
}
