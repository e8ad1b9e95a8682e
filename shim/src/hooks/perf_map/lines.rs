//! Puts together the lines that the host writes in pieces.

use std::mem;

use crate::sighting::MAX_NAME;

#[derive(Default)]
pub(super) struct Splitter {
    /// The start of a line whose end has not come yet.
    unfinished: Vec<u8>,
    /// Whether the rest of the current line is skipped. Its start is lost, and the rest could pass for a line with
    /// another address.
    skipping: bool,
    last_piece_began_mid_line: bool,
}

impl Splitter {
    /// The lines that `piece` completes.
    pub(super) fn whole_lines(&mut self, mut piece: &[u8]) -> Vec<u8> {
        self.last_piece_began_mid_line = self.skipping || !self.unfinished.is_empty();
        if self.skipping {
            let Some(end) = memchr::memchr(b'\n', piece) else { return Vec::new() };
            self.skipping = false;
            piece = &piece[end + 1..];
        }
        let after_last_newline = memchr::memrchr(b'\n', piece).map_or(0, |newline| newline + 1);
        let (complete, rest) = piece.split_at(after_last_newline);
        let mut lines = if complete.is_empty() { Vec::new() } else { mem::take(&mut self.unfinished) };
        lines.extend_from_slice(complete);
        if self.unfinished.len() < MAX_NAME {
            self.unfinished.extend_from_slice(rest);
        }
        lines
    }

    /// Notes that the file took only a part of the last piece, which ends in `last_written`, or none of it.
    pub(super) fn fell_short(&mut self, last_written: Option<u8>) {
        self.unfinished.clear();
        self.skipping = match last_written {
            Some(byte) => byte != b'\n',
            None => self.last_piece_began_mid_line,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_gives_the_same_lines() {
        let text = b"a0 1 f\nb0 2 g\n";
        for size in 1..text.len() {
            let mut splitter = Splitter::default();
            assert_eq!(
                text.chunks(size).flat_map(|piece| splitter.whole_lines(piece)).collect::<Vec<_>>(),
                text
            );
        }
    }

    #[test]
    fn the_tail_of_a_short_write_is_no_line() {
        let mut splitter = Splitter::default();
        splitter.whole_lines(b"abc0 1 f\n");
        splitter.fell_short(Some(b'a'));
        assert_eq!(splitter.whole_lines(b"bc0 1 f\nd0 1 g\n"), b"d0 1 g\n");
        splitter.whole_lines(b"e0 1 h\n");
        splitter.fell_short(None);
        assert_eq!(splitter.whole_lines(b"f0 1 i\n"), b"f0 1 i\n");
    }
}
