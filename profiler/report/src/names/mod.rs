//! What each frame is to a reader: which function, in which tier, and whose.

mod dialects;
mod paths;
mod roles;
mod search;

use std::sync::Arc;

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{Frame, FrameKind};
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::dialects::Reading;
pub(crate) use self::paths::short_path;
use self::roles::file_name;
pub(crate) use self::roles::{Role, Runtimes, Service};
use crate::Report;

/// A row of a table, or a label in a graph. The strings are safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// Its source file or package if its name tells that, or the file name of its binary.
    pub(crate) home: String,
    /// The line and column at which it starts if its name tells them, or else zeros.
    pub(crate) start: (u32, u32),
    pub(crate) kind: Kind,
    pub(crate) author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Code(FrameKind),
    /// Garbage collection or compilation as a whole.
    Service,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Author {
    #[default]
    User,
    Package,
    /// The language's own library, or its runtime.
    Standard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Tier {
    Interpreted,
    Unoptimized,
    Baseline,
    Maglev,
    Dfg,
    Optimized,
}

/// A frame. `own` and `logged` are indices into [`Names::functions`].
pub(crate) struct Place {
    /// As it reads in the source. All tiers and inlined copies share it.
    pub(crate) own: u32,
    pub(crate) logged: u32,
    pub(crate) tier: Option<Tier>,
    pub(crate) role: Role,
    pub(crate) source: Option<(Arc<str>, u32)>,
    pub(crate) is_inlined: bool,
}

pub(crate) struct Names {
    pub(crate) functions: IndexSet<Function, FxBuildHasher>,
    /// One for each frame, and then one for each [`Service`].
    pub(crate) places: Vec<Place>,
    pub(crate) runtimes: Runtimes,
}

impl Names {
    pub(crate) fn new(report: &Report, follows_source_maps: bool) -> Self {
        let runtimes = Runtimes::find(report.stacks);
        let maps = &report.options.source_maps;
        let mut functions = IndexSet::<_, FxBuildHasher>::default();
        let mut known = FxHashMap::default();
        let mut places = Vec::new();
        for frame in &report.stacks.frames {
            let key = (&frame.function, &frame.module, frame.kind);
            let &mut (own, logged, tier, role) = known.entry(key).or_insert_with(|| {
                let mut reading = dialects::read(frame, runtimes.host_of(frame));
                let role = runtimes.role(frame, &reading);
                if follows_source_maps {
                    maps.follow_function(
                        report,
                        frame,
                        &mut reading.name,
                        &mut reading.home,
                        &mut reading.start,
                    );
                }
                let (tier, own) = (reading.tier, own_function(frame, reading));
                let logged = logged_function(frame, own.author);
                let [own, logged] = [own, logged].map(|function| functions.insert_full(function).0 as u32);
                (own, logged, tier, role)
            });
            let mapped = follows_source_maps.then(|| maps.follow_line(report, frame)).flatten();
            let source = mapped.or_else(|| frame.source.clone());
            places.push(Place { own, logged, tier, role, source, is_inlined: frame.is_inlined });
        }
        for service in Service::ALL {
            let (name, home, author) = (service.name().into(), String::new(), Author::Standard);
            let function = Function { name, home, start: (0, 0), kind: Kind::Service, author };
            let own = functions.insert_full(function).0 as u32;
            let role = Role::Service(service);
            places.push(Place { own, logged: own, tier: None, role, source: None, is_inlined: false });
        }
        Self { functions, places, runtimes }
    }

    pub(crate) fn own(&self, place: u32) -> &Function {
        &self.functions[self.places[place as usize].own as usize]
    }

    pub(crate) fn place_of(&self, service: Service) -> u32 {
        (self.places.len() - Service::ALL.len() + service as usize) as u32
    }
}

fn own_function(frame: &Frame, Reading { name, home, start, author, .. }: Reading) -> Function {
    let home = if frame.kind == FrameKind::Native { file_name(&frame.module) } else { &home };
    let author = author.unwrap_or_else(|| paths::author_of(home));
    Function { name: shown(&name), home: printable(home).into(), start, kind: Kind::Code(frame.kind), author }
}

fn logged_function(frame: &Frame, author: Author) -> Function {
    let home = printable(if frame.kind == FrameKind::Native { file_name(&frame.module) } else { "" }).into();
    Function { name: shown(&frame.function), home, start: (0, 0), kind: Kind::Code(frame.kind), author }
}

fn shown(name: &str) -> String {
    if name.trim().is_empty() { "[unnamed]".into() } else { printable(name).into() }
}

impl Function {
    /// Such as `app.js:12` or `libc.so.6`. It may be empty.
    pub(crate) fn location(&self) -> String {
        match self.start.0 {
            0 => short_path(&self.home).to_owned(),
            line => format!("{}:{line}", short_path(&self.home)),
        }
    }

    /// Its name and location.
    pub(crate) fn caption(&self) -> String {
        match self.home.is_empty() {
            true => self.name.clone(),
            false => format!("{}  ({})", self.name, self.location()),
        }
    }

    /// What selects it and no namesake on the command line.
    pub(crate) fn full_name(&self) -> String {
        if self.home.is_empty() { self.name.clone() } else { format!("{}:{}", self.location(), self.name) }
    }
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Code(kind) => kind.name(),
            Self::Service => "runtime",
        }
    }
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Interpreted => "interpreted",
            Self::Unoptimized => "unoptimized",
            Self::Baseline => "baseline",
            Self::Maglev => "maglev",
            Self::Dfg => "dfg",
            Self::Optimized => "optimized",
        }
    }
}
