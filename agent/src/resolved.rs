//! What [`Agent::resolve`](crate::Agent::resolve) finds.

/// A function that an address lies in, and the place in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResolvedFrame<'a> {
    /// Which of the given addresses this is a frame of.
    pub address_index: usize,
    /// The function's name. It need not be UTF-8.
    pub name: &'a [u8],
    /// The source file. It is empty if it is not known.
    pub file: &'a [u8],
    /// The line, from 1, or 0. In all but the innermost frame it is that of the call.
    pub line: u32,
    /// How far the address lies into the code of the compiled function.
    pub offset: u32,
    /// Whether the function is inlined into that of the next frame.
    pub is_inlined: bool,
}
