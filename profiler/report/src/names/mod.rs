//! What each frame is to a reader: which function, in which tier, and whose.

mod paths;
mod reading;
mod roles;
mod runtimes;
mod search;

use std::sync::Arc;

use indexmap::IndexSet;
use jitperf_code::text::printable;
pub(crate) use jitperf_runtimes::{Author, Tier};
use jitperf_runtimes::{Service, SourceName};
use jitperf_stacks::{Frame, FrameKind};
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::paths::file_name;
pub(crate) use self::paths::short_path;
pub(crate) use self::roles::Role;
use self::roles::{Hosts, SERVICES};
use self::runtimes::RuntimeSet;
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

/// A frame. `own` and `logged` are indices into [`Names::functions`].
#[derive(Clone)]
pub(crate) struct Place {
    /// As it reads in the source. All tiers and inlined copies share it.
    pub(crate) own: u32,
    pub(crate) logged: u32,
    pub(crate) tier: Option<Tier>,
    pub(crate) role: Role,
    pub(crate) is_dispatch_loop: bool,
    /// Whether its binary calls JIT code or has a dispatch loop.
    pub(crate) is_in_host: bool,
    pub(crate) source: Option<(Arc<str>, u32)>,
    pub(crate) is_inlined: bool,
}

pub(crate) struct Names {
    pub(crate) functions: IndexSet<Function, FxBuildHasher>,
    /// One for each frame, and then one for each [`Service`].
    pub(crate) places: Vec<Place>,
}

impl Names {
    pub(crate) fn new(report: &Report, follows_source_maps: bool) -> Self {
        let runtimes = runtimes::of_frames(report.stacks);
        let hosts = Hosts::find(report.stacks, &runtimes);
        let maps = follows_source_maps.then_some(&report.options.source_maps);
        let mut names = Self { functions: IndexSet::default(), places: Vec::new() };
        // The frames of one function differ only in their lines, so its name is read once.
        let mut by_function = FxHashMap::default();
        for (frame, runtimes) in report.stacks.frames.iter().zip(runtimes) {
            let key = (&frame.function, &frame.module, frame.kind, runtimes);
            let function = by_function.entry(key).or_insert_with(|| {
                let mut name = reading::read(frame, runtimes);
                if let Some(maps) = maps {
                    let mut start = (name.line, name.column);
                    maps.follow_function(report, frame, &mut name.name, &mut name.home, &mut start);
                    (name.line, name.column) = start;
                }
                names.add_function(frame, name, &hosts, runtimes)
            });
            let mapped = maps.and_then(|maps| maps.follow_line(report, frame));
            let source = mapped.or_else(|| frame.source.clone());
            names.places.push(Place { source, is_inlined: frame.is_inlined, ..function.clone() });
        }
        for (service, name) in SERVICES {
            names.add_service(service, name);
        }
        names
    }

    /// Returns a place in the function, with no line.
    fn add_function(
        &mut self,
        frame: &Frame,
        name: SourceName,
        hosts: &Hosts,
        runtimes: RuntimeSet,
    ) -> Place {
        let own = own_function(frame, &name);
        let logged = logged_function(frame, own.author);
        Place {
            own: self.intern(own),
            logged: self.intern(logged),
            tier: name.tier,
            role: hosts.role(frame, &name, runtimes),
            is_dispatch_loop: roles::is_dispatch_loop(frame, runtimes),
            is_in_host: hosts.have(frame),
            source: None,
            is_inlined: false,
        }
    }

    fn add_service(&mut self, service: Service, name: &str) {
        let function = self.intern(Function {
            name: name.into(),
            home: String::new(),
            start: (0, 0),
            kind: Kind::Service,
            author: Author::Standard,
        });
        self.places.push(Place {
            own: function,
            logged: function,
            tier: None,
            role: Role::Service(service),
            is_dispatch_loop: false,
            is_in_host: false,
            source: None,
            is_inlined: false,
        });
    }

    fn intern(&mut self, function: Function) -> u32 {
        self.functions.insert_full(function).0 as u32
    }

    pub(crate) fn own(&self, place: u32) -> &Function {
        &self.functions[self.places[place as usize].own as usize]
    }

    pub(crate) fn place_of(&self, service: Service) -> u32 {
        (self.places.len() - SERVICES.len() + service as usize) as u32
    }
}

fn own_function(frame: &Frame, name: &SourceName) -> Function {
    let home = if frame.kind == FrameKind::Native { file_name(&frame.module) } else { &name.home };
    Function {
        name: shown(&name.name),
        home: printable(home).into(),
        start: (name.line, name.column),
        kind: Kind::Code(frame.kind),
        author: name.author.unwrap_or_else(|| paths::author_of(home)),
    }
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
