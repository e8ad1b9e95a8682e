//! The formats of reports, and what each of them needs. A new format is a variant, a row and a writer.

use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use jitperf_stacks::{Detail, Keep, Wanted};

use crate::{Diff, Error, Shape, View, firefox, folded, pprof, svg, tables};

/// A kind of report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Tables of the hottest functions and source lines.
    Top,
    /// One `root;…;leaf COUNT` line for each distinct stack.
    Folded,
    /// A self-contained, interactive flame graph.
    Svg,
    /// The Firefox Profiler's processed JSON.
    Firefox,
    /// pprof's gzipped protocol buffer.
    Pprof,
}

type ReportWriter = fn(View, &mut dyn Write) -> io::Result<()>;
type DiffWriter = fn(&Diff, &mut dyn Write) -> io::Result<()>;

/// Everything that differs from one format to the next.
pub(crate) struct FormatSpec {
    name: &'static str,
    /// The endings of file names that choose the format, without a further `.gz`.
    endings: &'static [&'static str],
    /// Source lines take time to look up, so only the formats that show them ask for them.
    detail: Detail,
    /// Only a timeline needs each sample by itself.
    keep: Keep,
    /// The frames to show unless the user chooses. Formats that programs read have every frame.
    pub(crate) default_shape: Shape,
    /// Whether positions stay those of the code that ran. They still follow source maps in [`Shape::Own`].
    pub(crate) ignores_source_maps: bool,
    /// Whether idle threads' waiting is always included, as it must be in a period that is stored.
    pub(crate) keeps_idle_threads: bool,
    /// Whether `--callers` and `--callees` shorten the stacks. A table of neighbours needs them whole.
    pub(crate) cuts_stacks: bool,
    is_gzip: bool,
    pub(crate) write: ReportWriter,
    pub(crate) write_diff: Option<DiffWriter>,
}

impl Format {
    /// Every format, in the order in which help texts list them.
    pub const ALL: [Self; 5] = [Self::Top, Self::Folded, Self::Svg, Self::Firefox, Self::Pprof];

    pub(crate) fn spec(self) -> FormatSpec {
        match self {
            Self::Top => FormatSpec {
                name: "top",
                endings: &[],
                detail: Detail::Lines,
                keep: Keep::Totals,
                default_shape: Shape::Own,
                ignores_source_maps: false,
                keeps_idle_threads: false,
                cuts_stacks: false,
                is_gzip: false,
                write: |view, out| tables::write(&view, out),
                write_diff: Some(|diff, out| diff.write_table(out)),
            },
            Self::Folded => FormatSpec {
                name: "folded",
                endings: &["folded"],
                detail: Detail::Names,
                keep: Keep::Totals,
                default_shape: Shape::All,
                ignores_source_maps: true,
                keeps_idle_threads: false,
                cuts_stacks: true,
                is_gzip: false,
                write: |view, out| folded::write(&view, out),
                write_diff: None,
            },
            Self::Svg => FormatSpec {
                name: "svg",
                endings: &["svg"],
                detail: Detail::Names,
                keep: Keep::Totals,
                default_shape: Shape::Own,
                ignores_source_maps: false,
                keeps_idle_threads: false,
                cuts_stacks: true,
                is_gzip: false,
                write: svg::write_profile,
                write_diff: Some(svg::write_diff),
            },
            Self::Firefox => FormatSpec {
                name: "firefox",
                endings: &["json"],
                detail: Detail::Lines,
                keep: Keep::EachSample,
                default_shape: Shape::All,
                ignores_source_maps: false,
                keeps_idle_threads: false,
                cuts_stacks: true,
                is_gzip: false,
                write: |view, out| firefox::write(&view, out),
                write_diff: None,
            },
            Self::Pprof => FormatSpec {
                name: "pprof",
                endings: &["pb", "pprof"],
                detail: Detail::Lines,
                keep: Keep::Totals,
                default_shape: Shape::All,
                ignores_source_maps: true,
                keeps_idle_threads: true,
                cuts_stacks: true,
                is_gzip: true,
                write: |view, out| pprof::write(&view, out),
                write_diff: None,
            },
        }
    }

    /// The format that a file's name suggests.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let (_, ending) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?;
        Self::ALL.into_iter().find(|format| format.spec().endings.contains(&ending))
    }

    /// The name that [`str::parse`] accepts.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// What has to be collected from a recording for this format.
    pub fn wanted(self) -> Wanted {
        let spec = self.spec();
        Wanted::new(spec.detail, spec.keep)
    }

    /// Whether the format is always compressed, and so is unfit for a terminal.
    pub fn is_gzip(self) -> bool {
        self.spec().is_gzip
    }

    /// Whether a [`Diff`] can be written in this format.
    pub fn can_compare(self) -> bool {
        self.spec().write_diff.is_some()
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|format| format.name() == name);
        found.ok_or_else(|| Error::UnknownFormat(name.to_owned()))
    }
}
