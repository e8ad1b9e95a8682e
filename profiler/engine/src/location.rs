//! What code is at an address in a process, at one moment.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_cfi::{Cfa, Cpu};
use jitperf_code::{Binary, Function, Module, is_placeholder};
use jitperf_infer::CallSite;
use jitperf_perf_data::Mmap;
use jitperf_unwind::{Arch, CodeOrigin, Rule};

use crate::{Backing, FrameRole, MappedFile, RuntimeId};

/// One of the kernel's records of a mapping. Later ones may have hidden parts of it.
pub struct Mapping {
    /// Unique in the recording.
    pub serial: u64,
    pub range: Range<u64>,
    pub file_offset: u64,
    pub executable: bool,
    pub file: Rc<MappedFile>,
}

impl Mapping {
    pub(crate) fn as_recorded(&self, pid: u32) -> Mmap<'_> {
        let (path, identity) = (self.file.recorded_path.as_os_str().as_bytes(), self.file.identity.clone());
        let Self { file_offset, executable, .. } = *self;
        Mmap { pid, range: self.range.clone(), file_offset, executable, path, identity }
    }

    /// The binary at an address, and the address that its own tables use.
    pub(crate) fn binary_at(&self, address: u64) -> Option<(&Rc<Binary>, u64)> {
        let binary = self.executable.then(|| self.file.binary())??;
        Some((binary, binary.address_of((address - self.range.start).wrapping_add(self.file_offset))?))
    }
}

/// A function at an address, from a load or a move on.
#[derive(Clone)]
pub struct Placement {
    pub function: Arc<Function>,
    pub start: u64,
    pub time: u64,
}

impl Placement {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.function.size.into())
    }
}

#[derive(Clone)]
pub enum LocatedCode {
    /// `visible` is the part of the function that no other hides.
    Jit {
        placement: Placement,
        visible: Range<u64>,
    },
    /// With the address that the binary's own tables use.
    Native(Rc<Binary>, u64),
    /// A line of a function that an interpreter runs. It has no address.
    Interpreted {
        function: Arc<Function>,
        offset: u32,
    },
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    Named,
    /// Such as `jit_0x7f00c0de`.
    Placeholder,
    Nameless,
}

/// What comes before a return address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PrecedingCall {
    /// Of this address in the process.
    Direct(u64),
    Indirect,
    Absent,
    /// The code is not at hand.
    Unseen,
}

pub struct Location {
    /// For a caller, an address inside its call instruction.
    pub address: u64,
    /// JIT code lies on top of it.
    pub mapping: Option<Rc<Mapping>>,
    pub code: LocatedCode,
    rule: OnceCell<Option<Rule>>,
    frame_pointer_height: OnceCell<Option<i32>>,
    naming: OnceCell<Naming>,
    call: OnceCell<PrecedingCall>,
    /// The answer of the first runtime that has asked. Few processes have two.
    role: OnceCell<(RuntimeId, FrameRole)>,
}

impl Location {
    pub(crate) fn new(address: u64, mapping: Option<Rc<Mapping>>, code: LocatedCode) -> Self {
        Self {
            address,
            mapping,
            code,
            rule: OnceCell::new(),
            frame_pointer_height: OnceCell::new(),
            naming: OnceCell::new(),
            call: OnceCell::new(),
            role: OnceCell::new(),
        }
    }

    /// The same place, for a sample of which more is known than the code's own rule says.
    pub fn with_rule(&self, rule: Rule) -> Self {
        Self { rule: Some(rule).into(), ..Self::new(self.address, self.mapping.clone(), self.code.clone()) }
    }

    /// The module, and the offset in it.
    pub fn module(&self) -> Option<(&dyn Module, u64)> {
        match &self.code {
            LocatedCode::Jit { placement, .. } => {
                Some((&*placement.function, self.address - placement.start))
            }
            LocatedCode::Native(binary, address) => Some((&**binary, *address)),
            LocatedCode::Interpreted { function, offset } => Some((&**function, (*offset).into())),
            LocatedCode::Unknown => None,
        }
    }

    /// The name of the function, as its module has it.
    pub fn raw_name(&self) -> Option<Cow<'_, str>> {
        let (module, offset) = self.module()?;
        module.raw_name_at(offset)
    }

    pub(crate) fn naming(&self) -> Naming {
        *self.naming.get_or_init(|| match self.raw_name() {
            Some(name) if is_placeholder(&name) => Naming::Placeholder,
            Some(_) => Naming::Named,
            None => Naming::Nameless,
        })
    }

    /// What this frame is to a runtime. The answer of `classify` is kept, since stacks pass through here again.
    pub fn role_in(&self, runtime: RuntimeId, classify: impl Fn() -> FrameRole) -> FrameRole {
        let (asker, role) = *self.role.get_or_init(|| (runtime, classify()));
        if asker == runtime { role } else { classify() }
    }

    /// The runtime that the mapped binary holds. It is known once the engine has finished unwinding the stack.
    pub fn runtime_of_binary(&self) -> Option<RuntimeId> {
        *self.mapping.as_ref()?.file.runtime.get()?
    }

    /// For a caller, the instruction that it is in.
    pub(crate) fn call(&self, cpu: Cpu) -> PrecedingCall {
        *self.call.get_or_init(|| {
            let code = self.module().and_then(|(module, at)| module.code_before(at + 1));
            match code.map(|code| jitperf_infer::call_ending(cpu, code, self.address.wrapping_add(1))) {
                Some(Some(CallSite::Direct(target))) => PrecedingCall::Direct(target),
                Some(Some(_)) => PrecedingCall::Indirect,
                Some(None) => PrecedingCall::Absent,
                None => PrecedingCall::Unseen,
            }
        })
    }

    /// Whether a JIT made it, as far as can be told.
    pub fn is_generated(&self) -> bool {
        match &self.code {
            LocatedCode::Jit { .. } => true,
            LocatedCode::Native(binary, _) => binary.is_generated,
            LocatedCode::Interpreted { .. } => false,
            LocatedCode::Unknown => self.is_unlogged(),
        }
    }

    /// Whether it is in generated code that nothing describes.
    pub fn is_unlogged(&self) -> bool {
        let is_generated =
            |mapping: &Rc<Mapping>| mapping.executable && mapping.file.backing == Backing::Memory;
        matches!(self.code, LocatedCode::Unknown) && self.mapping.as_ref().is_some_and(is_generated)
    }
}

/// The unwinder's view of a location.
#[allow(unreachable_pub, reason = "a public type has it in an implementation of a trait")]
pub struct UnwinderLocation(pub(crate) Rc<Location>);

impl jitperf_unwind::CodeAtAddress for UnwinderLocation {
    #[inline]
    fn origin(&self) -> CodeOrigin {
        match (&self.0.code, &self.0.mapping) {
            (LocatedCode::Jit { .. } | LocatedCode::Interpreted { .. }, _) => CodeOrigin::Jit,
            (LocatedCode::Native(..), _) => CodeOrigin::Binary,
            (LocatedCode::Unknown, Some(mapping)) if mapping.executable => CodeOrigin::Unknown,
            (LocatedCode::Unknown, _) => CodeOrigin::NotExecutable,
        }
    }

    #[inline]
    fn rule(&self, arch: &Arch) -> Option<&Rule> {
        let find = || self.0.module().and_then(|(module, offset)| module.rule_at(arch, offset));
        self.0.rule.get_or_init(find).as_ref()
    }

    fn frame_pointer_height(&self, arch: &Arch) -> Option<i32> {
        *self.0.frame_pointer_height.get_or_init(|| {
            let is_needed =
                |rule: &Rule| !matches!(rule.cfa, Cfa::Offset(base, _) if base == arch.cpu.stack_pointer());
            let (module, offset) = self.0.module().filter(|_| self.rule(arch).is_none_or(is_needed))?;
            let (start, code) = module.code_around(offset)?;
            jitperf_infer::frame_pointer_height(arch.cpu, code, (offset - start).try_into().ok()?)
        })
    }
}
