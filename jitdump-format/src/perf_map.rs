/// A line of `perf-PID.map`, in which runtimes name their code without a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PerfMapLine<'a> {
    /// `START SIZE NAME`, with the numbers in hexadecimal. The name may be empty.
    Function {
        /// Where the code starts.
        address: u64,
        /// In bytes.
        size: u64,
        /// The rest of the line.
        name: &'a [u8],
    },
    /// White space, or a comment.
    Blank,
    /// Anything else.
    Malformed,
}

impl<'a> PerfMapLine<'a> {
    /// Reads one line, with or without its end.
    pub fn parse(line: &'a [u8]) -> Self {
        const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        if text.is_empty() || text.starts_with(b"#") {
            return Self::Blank;
        }
        let function = hexadecimal(text).and_then(|(address, rest)| {
            hexadecimal(rest).map(|(size, name)| Self::Function { address, size, name })
        });
        function.unwrap_or(Self::Malformed)
    }
}

/// The number at the start of `text`, and what follows the space after it.
fn hexadecimal(text: &[u8]) -> Option<(u64, &[u8])> {
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    let digits = word.strip_prefix(b"0x").or_else(|| word.strip_prefix(b"0X")).unwrap_or(word);
    Some((u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()?, rest.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use super::PerfMapLine::{self, *};

    #[test]
    fn lines_have_several_dialects() {
        let parse = |line: &'static str| PerfMapLine::parse(line.as_bytes());
        let function = Function { address: 0x7fa0, size: 0x1c, name: b"JS:*a b" };
        let dialects = [
            "7fa0 1c JS:*a b",
            "0x7FA0 0X1C JS:*a b\r",
            " 00007fa0\t1c  JS:*a b",
            "\u{feff}7fa0 1c JS:*a b\n",
        ];
        assert_eq!(dialects.map(parse), [function; 4]);
        assert_eq!(parse("7fa0 1c"), Function { address: 0x7fa0, size: 0x1c, name: b"" });
        assert_eq!(["", " \r", "# 1 2 f"].map(parse), [Blank; 3]);
        assert_eq!(["7fa0", "x 1 f", "1 -1 f", "0x 1 f", "11112222333344445 1 f"].map(parse), [Malformed; 5]);
    }
}
