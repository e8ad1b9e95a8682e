//! What a runtime can tell a report about a name.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// A logged name, as it reads in the source.
#[derive(Debug, Default, PartialEq)]
pub struct SourceName {
    /// Without the tier, the file or any other decoration.
    pub name: String,
    /// The source file or package, if the logged name tells it.
    pub home: String,
    /// The line at which the function starts, or 0.
    pub line: u32,
    /// The column at which the function starts, or 0.
    pub column: u32,
    /// The compiler that made this code.
    pub tier: Option<Tier>,
    /// `None` if only `home` can tell.
    pub author: Option<Author>,
    /// Whether it is generated code that belongs to the runtime, and no function of the program.
    pub is_stub: bool,
}

impl SourceName {
    /// A name of which nothing more is known.
    pub fn plain(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn stub(name: &str) -> Self {
        Self { is_stub: true, author: Some(Author::Standard), ..Self::plain(name) }
    }

    /// The fields that tests compare, in one line.
    #[cfg(test)]
    pub(crate) fn summary(&self) -> String {
        format!("{}|{}|{}|{}", self.name, self.home, self.line, self.tier.map_or("", Tier::name))
    }
}

/// Who wrote a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Author {
    /// The author of the program.
    #[default]
    User,
    /// The author of an installed package.
    Package,
    /// The language's own library, or its runtime.
    Standard,
}

/// A source file that is not the user's.
pub struct SourcePath<'a> {
    /// Whose it is.
    pub author: Author,
    /// The path from its package or its library on.
    pub short: &'a str,
}

impl<'a> SourcePath<'a> {
    /// The file as a package's, if it lies below one of these folders. The innermost one counts.
    pub(crate) fn in_packages(path: &'a str, folders: &[&str]) -> Option<Self> {
        let rests = folders.iter().filter_map(|folder| path.rsplit_once(folder)).map(|(_, rest)| rest);
        Some(Self { author: Author::Package, short: rests.min_by_key(|rest| rest.len())? })
    }

    /// The file as one that is built into the runtime, if it has one of these prefixes.
    pub(crate) fn built_in(path: &'a str, prefixes: &[&str]) -> Option<Self> {
        starts_with_any(path, prefixes).then_some(Self { author: Author::Standard, short: path })
    }
}

/// How far a runtime has compiled a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tier {
    /// Reports list a function's tiers from the lowest rank up.
    rank: u8,
    name: &'static str,
}

impl Tier {
    /// The tier of a function that has not been compiled.
    pub const INTERPRETED: Self = Self { rank: 0, name: "interpreted" };
    pub(crate) const UNOPTIMIZED: Self = Self { rank: 1, name: "unoptimized" };
    pub(crate) const BASELINE: Self = Self { rank: 2, name: "baseline" };
    pub(crate) const OPTIMIZED: Self = Self { rank: 4, name: "optimized" };

    /// A tier between the baseline and fully optimised code, which goes by the name of its compiler.
    pub(crate) const fn middle(name: &'static str) -> Self {
        Self { rank: 3, name }
    }

    /// Whether the code only stands for a function that an interpreter runs.
    pub fn is_interpreted(self) -> bool {
        self == Self::INTERPRETED
    }

    /// What reports call it.
    pub fn name(self) -> &'static str {
        self.name
    }
}

/// The part that a function of a runtime plays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SymbolRole {
    /// The loop of an interpreter, or one of its handlers.
    DispatchLoop,
    /// The function through which the runtime starts on work of its own.
    EntryOf(Service),
}

/// What a library's function tells about a thread that is blocked in it, or in its callees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitHint {
    /// The thread waits for other threads or processes, whose own time tells more.
    ForWorkers,
    /// A pool's thread waits for its next job.
    ForWork,
    /// The thread waits for an item of a queue, which may be its next job.
    ForItem,
    /// The thread waits to be woken, and not for a reply. This holds only for the innermost function.
    ForSignal,
    /// A pool's thread runs a job, so any wait is the program's.
    InJob,
}

/// Work that a runtime does beside the program's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    /// Collecting garbage.
    Collection,
    /// Parsing and compiling.
    Compilation,
    /// Telling jitperf of its code, which it would not do otherwise.
    Profiling,
}

/// How the names start of a runtime's functions in each role.
pub(crate) struct RolePrefixes {
    pub(crate) dispatch_loops: &'static [&'static str],
    pub(crate) collectors: &'static [&'static str],
    pub(crate) compilers: &'static [&'static str],
    /// The runtime runs these only because jitperf listens to its events or reads its log.
    pub(crate) loggers: &'static [&'static str],
}

impl RolePrefixes {
    pub(crate) fn role_of(&self, symbol: &str) -> Option<SymbolRole> {
        let symbol = symbol.trim_start_matches("(anonymous namespace)::");
        if starts_with_any(symbol, self.dispatch_loops) {
            Some(SymbolRole::DispatchLoop)
        } else if starts_with_any(symbol, self.loggers) {
            Some(SymbolRole::EntryOf(Service::Profiling))
        } else if starts_with_any(symbol, self.collectors) {
            Some(SymbolRole::EntryOf(Service::Collection))
        } else if starts_with_any(symbol, self.compilers) {
            Some(SymbolRole::EntryOf(Service::Compilation))
        } else {
            None
        }
    }
}

/// The path in a `file:` URL, as some runtimes name their sources. Any other text stays as it is.
pub fn path_in_url(name: &str) -> Cow<'_, str> {
    match name.strip_prefix("file://") {
        Some(path) => percent_decode_str(path).decode_utf8_lossy(),
        None => name.into(),
    }
}

pub(crate) fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
