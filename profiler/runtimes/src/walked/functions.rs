//! The names and lines of the functions that the walker of declared chains describes.

use jitperf_engine::{Bytecode, LineRun};
use jitperf_sampler::CodeDescription;

use crate::SourceName;

/// Starts a runtime's names, which have the form `TAG::NAME @ FILE:LINE`. With the line, namesakes stay apart in viewers
/// that know only names.
#[derive(Clone, Copy)]
pub(crate) struct NameTag(pub(crate) &'static str);

impl NameTag {
    pub(crate) fn read(self, logged: &str) -> Option<SourceName> {
        let (name, place) = logged.strip_prefix(self.0)?.split_once(" @ ")?;
        let (file, line) = place.rsplit_once(':')?;
        Some(SourceName { home: file.into(), line: line.parse().ok()?, ..SourceName::plain(name) })
    }
}

/// A function whose `name` is empty is called by its file and its first line.
pub(crate) fn bytecode_of(code: &CodeDescription<'_>, tag: NameTag, name: &str, file: &str) -> Bytecode {
    let line = code.header.first_line;
    let name = match name {
        "" => format!("<{}:{line}>", file.rsplit('/').next().unwrap_or(file)).replace(" @ ", " "),
        name => name.to_owned(),
    };
    Bytecode {
        name: format!("{}{name} @ {file}:{line}", tag.0),
        file: file.to_owned(),
        lines: LineRun::from_starts(jitperf_chain::line_runs(code.line_table)),
    }
}

#[test]
fn names_read_as_in_the_source() {
    let read = |logged| NameTag("rb::").read(logged).map(|name| name.summary());
    assert_eq!(read("rb::block in -@ @ /srv/a @ b:c.rb:12").unwrap(), "block in -@|/srv/a @ b:c.rb|12|");
    assert_eq!(read("rb::other"), None);
}
