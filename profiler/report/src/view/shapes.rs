//! Which frames of a stack are shown.
//!
//! A stack is read from its root down. Whether a runtime's frame is shown can depend on what follows it, so each
//! step keeps two results: one for a stack that ends there, and one for a stack that goes on into the language.

use jitperf_runtimes::Service;
use jitperf_stacks::{Frame, FrameKind, Node, ROOT, Stacks, Tree};

use crate::names::{FrameNames, FramePlace, Role};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// The program's functions, the libraries that they call, and the runtime's services.
    Own,
    /// No dispatch loops, and no frames of the runtime on the way to JIT code.
    WithoutInterpreter,
    All,
}

impl Shape {
    /// Returns the tree of the places that are shown, and the node of each stack. A place for which `is_pinned`
    /// holds is shown like a library's frame, even if it is a runtime's.
    pub(super) fn apply(
        self,
        stacks: &Stacks,
        names: &FrameNames,
        is_pinned: impl Fn(u32) -> bool,
    ) -> (Tree, Vec<Node>) {
        let mut roles = Vec::new();
        for (place, frame) in (0..).zip(&stacks.frames) {
            let role = self.role_of(names.place(place), frame);
            let may_be_hidden =
                matches!(role, Role::Runtime | Role::Service(_) | Role::System | Role::Kernel);
            roles.push(if may_be_hidden && is_pinned(place) { self.pinned_role_of(frame) } else { role });
        }
        let mut tree = Tree::default();
        let empty = ShapedStack { kept: ROOT, shown: ROOT, inside: Inside::Start };
        let shaped = stacks.tree().descend(empty, |caller, place| {
            let role = roles[place as usize];
            match self {
                Self::Own => caller.step_own(&mut tree, names, place, role),
                Self::WithoutInterpreter | Self::All => caller.step_logged(&mut tree, place, role),
            }
        });
        (tree, shaped.into_iter().map(|stack| stack.shown).collect())
    }

    /// The role that a place has in this shape. A frame in the role `Library` is always shown.
    fn role_of(self, place: &FramePlace, frame: &Frame) -> Role {
        match self {
            Self::Own => place.role,
            Self::WithoutInterpreter if place.is_dispatch_loop => Role::System,
            Self::WithoutInterpreter if frame.kind == FrameKind::Jit => Role::Language,
            Self::WithoutInterpreter if place.is_in_host => Role::Runtime,
            Self::WithoutInterpreter | Self::All => Role::Library,
        }
    }

    fn pinned_role_of(self, frame: &Frame) -> Role {
        if self == Self::WithoutInterpreter && frame.kind == FrameKind::Jit {
            Role::Language
        } else {
            Role::Library
        }
    }
}

/// What has become of a stack's frames, from its root down to some point.
#[derive(Clone, Copy)]
struct ShapedStack {
    /// What stays of them if a frame of the language follows.
    kept: Node,
    /// What is shown if the stack ends here.
    shown: Node,
    inside: Inside,
}

/// Whose work the next frame does.
#[derive(Clone, Copy, PartialEq)]
enum Inside {
    /// There has been no frame of the language yet, so there is none to charge the runtime's time to.
    Start,
    Runtime,
    Service,
    Library,
    /// The stack has started in the kernel.
    Kernel,
}

impl ShapedStack {
    /// Adds a frame for good, and drops the frames that were shown only for a stack that ends in them.
    fn enter(self, tree: &mut Tree, place: u32, inside: Inside) -> Self {
        let node = tree.push(self.kept, place);
        Self { kept: node, shown: node, inside }
    }

    /// Adds a frame that is dropped if a frame of the language follows.
    fn show(self, tree: &mut Tree, place: u32) -> Self {
        Self { shown: tree.push(self.shown, place), ..self }
    }

    /// Adds a frame that stays whatever follows.
    fn keep(self, tree: &mut Tree, place: u32) -> Self {
        let kept = tree.push(self.kept, place);
        let shown = tree.push(self.shown, place);
        Self { kept, shown, ..self }
    }

    /// The next frame, in [`Shape::Own`].
    fn step_own(self, tree: &mut Tree, names: &FrameNames, place: u32, role: Role) -> Self {
        match (role, self.inside) {
            (Role::Language, _) => self.enter(tree, place, Inside::Runtime),
            // A service is one frame, whatever it calls. But a compiler does not pay for the logging of its code.
            (Role::Service(service), inside)
                if inside != Inside::Service || service == Service::Profiling =>
            {
                Self { shown: tree.push(self.kept, names.place_of(service)), inside: Inside::Service, ..self }
            }
            (Role::Service(_), _) | (_, Inside::Service) => self,
            // The kernel works for the frame that has entered it. Only its own threads have none.
            (Role::Kernel, Inside::Start | Inside::Kernel)
                if self.shown == ROOT || self.inside == Inside::Kernel =>
            {
                self.enter(tree, place, Inside::Kernel)
            }
            (Role::Kernel, _) => self,
            // A stack without a frame of the language is shown whole.
            (Role::Library | Role::Truncated, Inside::Start) => self.keep(tree, place),
            (_, Inside::Start) => self.show(tree, place),
            // A library is shown with the system's functions that it calls.
            (Role::Library | Role::Truncated, _) | (Role::System, Inside::Library) => {
                self.enter(tree, place, Inside::Library)
            }
            // The rest is charged to the frame above.
            (Role::Runtime | Role::System, _) => Self { inside: Inside::Runtime, ..self },
        }
    }

    /// The next frame, in the shapes that show the logged names. There the role `System` means a dispatch loop.
    fn step_logged(self, tree: &mut Tree, place: u32, role: Role) -> Self {
        match (role, self.inside) {
            (Role::Language, _) => self.enter(tree, place, Inside::Runtime),
            (Role::System, Inside::Runtime) => self,
            (Role::System | Role::Runtime, _) => self.show(tree, place),
            _ => self.keep(tree, place),
        }
    }
}
