/// A line of V8's log holds a whole script.
const LONGEST_LINE: usize = 64 << 20;
const KEPT_CAPACITY: usize = 64 << 10;

/// Puts the lines of a log together as its pieces come. A line of over 64 MiB is left out.
#[derive(Default)]
pub struct LineBuffer {
    unfinished: Vec<u8>,
    is_skipping: bool,
}

impl LineBuffer {
    /// Gives each line that `piece` completes, without its end.
    pub fn push(&mut self, mut piece: &[u8], mut take: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            self.keep(&piece[..end]);
            if !std::mem::take(&mut self.is_skipping) {
                take(&self.unfinished);
            }
            self.unfinished.clear();
            self.unfinished.shrink_to(KEPT_CAPACITY);
            piece = &piece[end + 1..];
        }
        self.keep(piece);
    }

    fn keep(&mut self, part: &[u8]) {
        self.is_skipping = self.is_skipping
            || self.unfinished.len() + part.len() > LONGEST_LINE
            || self.unfinished.try_reserve(part.len()).is_err();
        if !self.is_skipping {
            self.unfinished.extend_from_slice(part);
        }
    }
}
