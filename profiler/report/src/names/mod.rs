//! What each frame is to a reader: which function, in which tier, and whose.

mod paths;
mod reading;
mod roles;
mod runtimes;
mod search;

use std::sync::Arc;

use indexmap::IndexSet;
use jitperf_code::text::printable;
pub(crate) use jitperf_runtimes::{Author, Tier, WaitHint};
use jitperf_runtimes::{Service, SourceName};
use jitperf_stacks::{Frame, FrameKind};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::paths::file_name;
pub(crate) use self::paths::short_path;
pub(crate) use self::roles::Role;
use self::roles::{Hosts, SERVICES};
use self::runtimes::RuntimeSet;
use crate::{Report, SourceMaps};

/// A row of a table, or a label in a graph. The strings are safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShownFunction {
    pub(crate) name: String,
    /// Its source file or package if its name tells that, or the file name of its binary.
    pub(crate) home: String,
    pub(crate) start: FunctionStart,
    pub(crate) kind: FunctionKind,
    pub(crate) author: Author,
}

/// Where a function starts in its source. Both numbers are 0 unless its name tells them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionStart {
    pub(crate) line: u32,
    column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FunctionKind {
    Code(FrameKind),
    /// Garbage collection or compilation as a whole, or a frame that [runs no code](Frame::label).
    Service,
}

/// A frame, with what its name tells. `own` and `logged` are indices into [`FrameNames::functions`].
#[derive(Clone)]
pub(crate) struct FramePlace {
    /// The function as it reads in the source. All tiers and inlined copies share it.
    pub(crate) own: u32,
    /// The function under the name that it was logged with.
    pub(crate) logged: u32,
    pub(crate) tier: Option<Tier>,
    pub(crate) role: Role,
    pub(crate) is_dispatch_loop: bool,
    pub(crate) wait: Option<WaitHint>,
    /// Whether its binary calls JIT code or has a dispatch loop.
    pub(crate) is_in_host: bool,
    pub(crate) source: Option<(Arc<str>, u32)>,
    pub(crate) is_inlined: bool,
}

pub(crate) struct FrameNames {
    pub(crate) functions: IndexSet<ShownFunction, FxBuildHasher>,
    /// Each frame's place has the frame's index. The places of the services follow.
    pub(crate) places: Vec<FramePlace>,
    /// The functions that have a frame which no interpreter runs.
    not_interpreted: FxHashSet<u32>,
}

impl FrameNames {
    /// Without `maps`, positions stay those of the code that ran.
    pub(crate) fn new(report: &Report, maps: Option<&SourceMaps>) -> Self {
        let runtimes = runtimes::of_frames(report.stacks);
        let hosts = Hosts::find(report.stacks, &runtimes);
        let mut names = Self {
            functions: IndexSet::default(),
            places: Vec::new(),
            not_interpreted: FxHashSet::default(),
        };
        // The frames of one function differ only in their lines, so its name is read once.
        let mut by_function = FxHashMap::default();
        for (frame, runtimes) in report.stacks.frames.iter().zip(runtimes) {
            let key = (&frame.function, &frame.module, frame.kind, frame.is_interpreted, runtimes);
            let function = by_function.entry(key).or_insert_with(|| {
                let mut name = reading::read(frame, runtimes);
                if let Some(maps) = maps {
                    maps.follow_function(report, frame, &mut name);
                }
                names.add_function(frame, name, &hosts, runtimes)
            });
            let mapped = maps.and_then(|maps| maps.follow_line(report, frame));
            let source = mapped.or_else(|| frame.source.clone());
            names.places.push(FramePlace { source, is_inlined: frame.is_inlined, ..function.clone() });
        }
        for (service, name) in SERVICES {
            let place = names.place_without_code(name, Role::Service(service));
            names.places.push(place);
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
    ) -> FramePlace {
        if frame.label().is_some() {
            return self.place_without_code(&frame.function, Role::Language);
        }
        let own = own_function(frame, &name);
        let logged = logged_function(frame, own.author);
        let (own, logged) = (self.intern(own), self.intern(logged));
        if name.tier != Some(Tier::INTERPRETED) {
            self.not_interpreted.extend([own, logged]);
        }
        FramePlace {
            own,
            logged,
            tier: name.tier,
            role: hosts.role(frame, &name, runtimes),
            is_dispatch_loop: roles::is_dispatch_loop(frame, runtimes),
            wait: roles::wait_in(frame, &name, runtimes),
            is_in_host: hosts.have(frame),
            source: None,
            is_inlined: false,
        }
    }

    fn place_without_code(&mut self, name: &str, role: Role) -> FramePlace {
        let function = self.intern(ShownFunction {
            name: shown(name),
            home: String::new(),
            start: FunctionStart::default(),
            kind: FunctionKind::Service,
            author: Author::Standard,
        });
        FramePlace {
            own: function,
            logged: function,
            tier: None,
            role,
            is_dispatch_loop: false,
            wait: None,
            is_in_host: false,
            source: None,
            is_inlined: false,
        }
    }

    fn intern(&mut self, function: ShownFunction) -> u32 {
        self.functions.insert_full(function).0 as u32
    }

    pub(crate) fn place(&self, place: u32) -> &FramePlace {
        &self.places[place as usize]
    }

    pub(crate) fn function(&self, function: u32) -> &ShownFunction {
        &self.functions[function as usize]
    }

    /// Whether every frame of the function is interpreted.
    pub(crate) fn is_interpreted(&self, function: u32) -> bool {
        self.function(function).kind == FunctionKind::Code(FrameKind::Jit)
            && !self.not_interpreted.contains(&function)
    }

    /// What reports call the kind of a function.
    pub(crate) fn kind_name(&self, function: u32) -> &'static str {
        if self.is_interpreted(function) {
            Tier::INTERPRETED.name()
        } else {
            self.function(function).kind.name()
        }
    }

    /// A place's function as it reads in the source.
    pub(crate) fn own(&self, place: u32) -> &ShownFunction {
        self.function(self.place(place).own)
    }

    /// Who wrote a place's function, if that is in the program's language.
    pub(crate) fn author(&self, place: u32) -> Option<Author> {
        let function = self.own(place);
        let is_in_language =
            self.place(place).role == Role::Language && function.kind != FunctionKind::Service;
        is_in_language.then_some(function.author)
    }

    pub(crate) fn place_of(&self, service: Service) -> u32 {
        (self.places.len() - SERVICES.len() + service as usize) as u32
    }
}

fn own_function(frame: &Frame, name: &SourceName) -> ShownFunction {
    let home = if frame.kind == FrameKind::Native { file_name(&frame.module) } else { &name.home };
    ShownFunction {
        name: shown(&name.name),
        home: printable(home).into(),
        start: FunctionStart { line: name.line, column: name.column },
        kind: FunctionKind::Code(frame.kind),
        author: name.author.unwrap_or_else(|| paths::author_of(home)),
    }
}

fn logged_function(frame: &Frame, author: Author) -> ShownFunction {
    let home = printable(if frame.kind == FrameKind::Native { file_name(&frame.module) } else { "" }).into();
    ShownFunction {
        name: shown(&frame.function),
        home,
        start: FunctionStart::default(),
        kind: FunctionKind::Code(frame.kind),
        author,
    }
}

fn shown(name: &str) -> String {
    if name.trim().is_empty() { "[unnamed]".into() } else { printable(name).into() }
}

impl ShownFunction {
    /// A text such as `app.js:12` or `libc.so.6`. It may be empty.
    pub(crate) fn location(&self) -> String {
        match self.start.line {
            0 => short_path(&self.home).to_owned(),
            line => format!("{}:{line}", short_path(&self.home)),
        }
    }

    /// Its name and location.
    pub(crate) fn caption(&self) -> String {
        if self.home.is_empty() { self.name.clone() } else { format!("{}  ({})", self.name, self.location()) }
    }

    /// The name that selects this function on the command line, and none of its namesakes.
    pub(crate) fn full_name(&self) -> String {
        if self.home.is_empty() { self.name.clone() } else { format!("{}:{}", self.location(), self.name) }
    }
}

impl FunctionKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Code(kind) => kind.name(),
            Self::Service => "runtime",
        }
    }
}
