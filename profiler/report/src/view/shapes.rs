//! Which frames of a stack are shown.

use jitperf_stacks::{Frame, FrameKind, Node, ROOT, Stacks, Tree};

use crate::names::{Names, Role};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// The program's functions, the libraries that they call, and the runtime's services.
    Own,
    /// No dispatch loops, and no frames of the runtime on the way to JIT code.
    Folded,
    All,
}

impl Shape {
    /// A tree of places, and for each stack its node. The places that `is_pinned` are always shown.
    pub(super) fn apply(
        self,
        stacks: &Stacks,
        names: &Names,
        is_pinned: impl Fn(u32) -> bool,
    ) -> (Tree, Vec<Node>) {
        let role = |(place, frame): (u32, &Frame)| match (self, names.places[place as usize].role) {
            (Self::Own, Role::Runtime | Role::Service(_) | Role::System) if is_pinned(place) => Role::Library,
            (Self::Own, role) => role,
            (Self::Folded, _) if !is_pinned(place) && names.places[place as usize].is_dispatch_loop => {
                Role::System
            }
            (Self::Folded, _) if frame.kind == FrameKind::Jit => Role::Language,
            (Self::Folded, _) if !is_pinned(place) && names.places[place as usize].is_in_host => {
                Role::Runtime
            }
            _ => Role::Library,
        };
        let roles: Vec<_> = (0..).zip(&stacks.frames).map(role).collect();
        let (mut tree, mut paths) =
            (Tree::default(), vec![Path { kept: ROOT, shown: ROOT, inside: Inside::Start }]);
        for (caller, place) in stacks.all().filter_map(|stack| stacks.pop(stack)) {
            let (path, role) = (paths[caller.index()], roles[place as usize]);
            paths.push(match self {
                Self::Own => path.own(&mut tree, names, place, role),
                Self::Folded | Self::All => path.folded(&mut tree, place, role),
            });
        }
        (tree, paths.into_iter().map(|path| path.shown).collect())
    }
}

/// The frames of a stack from its root down to some point.
#[derive(Clone, Copy)]
struct Path {
    /// What stays of them if a frame of the language follows.
    kept: Node,
    /// What is shown if the stack ends here.
    shown: Node,
    inside: Inside,
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    /// There has been no frame of the language, so there is none to charge.
    Start,
    Runtime,
    Service,
    Library,
}

impl Path {
    fn enter(self, tree: &mut Tree, place: u32, inside: Inside) -> Self {
        let node = tree.push(self.kept, place);
        Self { kept: node, shown: node, inside }
    }

    fn show(self, tree: &mut Tree, place: u32) -> Self {
        Self { shown: tree.push(self.shown, place), ..self }
    }

    fn keep(self, tree: &mut Tree, place: u32) -> Self {
        Self { kept: tree.push(self.kept, place), ..self.show(tree, place) }
    }

    fn own(self, tree: &mut Tree, names: &Names, place: u32, role: Role) -> Self {
        match (role, self.inside) {
            (Role::Language, _) => self.enter(tree, place, Inside::Runtime),
            (_, Inside::Service) => self,
            (Role::Service(service), _) => {
                Self { shown: tree.push(self.kept, names.place_of(service)), inside: Inside::Service, ..self }
            }
            (Role::Library | Role::Truncated, Inside::Start) => self.keep(tree, place),
            (_, Inside::Start) => self.show(tree, place),
            (Role::Library | Role::Truncated, _) | (Role::System, Inside::Library) => {
                self.enter(tree, place, Inside::Library)
            }
            (Role::Runtime | Role::System, _) => Self { inside: Inside::Runtime, ..self },
        }
    }

    /// Here a dispatch loop has the role `System`.
    fn folded(self, tree: &mut Tree, place: u32, role: Role) -> Self {
        match (role, self.inside) {
            (Role::Language, _) => self.enter(tree, place, Inside::Runtime),
            (Role::System, Inside::Runtime) => self,
            (Role::System | Role::Runtime, _) => self.show(tree, place),
            _ => self.keep(tree, place),
        }
    }
}
