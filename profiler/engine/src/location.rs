//! What code is at an address in a process, at one time.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_cfi::{Cfa, Cpu};
use jitperf_code::{Binary, JitFunction, Module, is_placeholder};
use jitperf_infer::CallSite;
use jitperf_perf_data::Mmap;
use jitperf_unwind::{Arch, Rule};

use crate::{Backing, FrameRole, MappedFile, RuntimeId};

/// One of the kernel's records of a mapping. Later mappings may have hidden parts of it.
pub struct Mapping {
    /// No other mapping in the recording has this number.
    pub serial: u64,
    pub range: Range<u64>,
    pub file_offset: u64,
    pub executable: bool,
    pub file: Rc<MappedFile>,
}

impl Mapping {
    /// The record that stands for this mapping.
    pub(crate) fn as_recorded(&self, pid: u32) -> Mmap<'_> {
        Mmap {
            pid,
            range: self.range.clone(),
            file_offset: self.file_offset,
            executable: self.executable,
            path: self.file.recorded_path.as_os_str().as_bytes(),
            identity: self.file.identity.clone(),
        }
    }

    /// The binary whose code is at an address, and the address that the binary's own tables use.
    pub(crate) fn binary_at(&self, address: u64) -> Option<(&Rc<Binary>, u64)> {
        if !self.executable {
            return None;
        }
        let binary = self.file.binary()?;
        let file_offset = (address - self.range.start).wrapping_add(self.file_offset);
        binary.code_at_offset(file_offset)
    }
}

/// A function at an address, from a load or a move on.
#[derive(Clone)]
pub struct Placement {
    pub function: Arc<JitFunction>,
    pub start: u64,
    pub time: u64,
}

impl Placement {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.function.size.into())
    }

    pub(crate) fn is_from(&self, dump: &Path) -> bool {
        self.function.place_in_dump().is_some_and(|place| place.path == dump)
    }
}

#[derive(Clone)]
pub enum LocatedCode {
    /// `visible` is the part of the function that no other function hides.
    Jit {
        placement: Placement,
        visible: Range<u64>,
    },
    /// A binary, and the address that its own tables use.
    Native(Rc<Binary>, u64),
    /// A line of a function that an interpreter runs. It has no address.
    Interpreted {
        function: Arc<JitFunction>,
        offset: u32,
    },
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    Named,
    /// The name is only a stand-in, such as `jit_0x7f00c0de`.
    Placeholder,
    Nameless,
}

/// What comes before a return address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PrecedingCall {
    /// A call of this address in the process.
    Direct(u64),
    Indirect,
    /// The instruction is no call.
    Absent,
    /// The code is not at hand.
    Unseen,
}

/// The code at one address. What is derived from the code is worked out on first use, and kept.
pub struct Location {
    /// For a caller, an address inside its call instruction.
    pub address: u64,
    /// The mapping around the address. For JIT code, it is the memory that the code was written into.
    pub mapping: Option<Rc<Mapping>>,
    pub code: LocatedCode,
    rule: OnceCell<Option<Rule>>,
    frame_pointer_height: OnceCell<Option<i32>>,
    naming: OnceCell<Naming>,
    preceding_call: OnceCell<PrecedingCall>,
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
            preceding_call: OnceCell::new(),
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

    /// For a caller, the address that its callee returns to.
    pub(crate) fn return_address(&self) -> u64 {
        self.address.wrapping_add(1)
    }

    /// For a caller, the instruction before its return address.
    pub(crate) fn preceding_call(&self, cpu: Cpu) -> PrecedingCall {
        *self.preceding_call.get_or_init(|| {
            let Some(code) = self.module().and_then(|(module, offset)| module.code_before(offset + 1)) else {
                return PrecedingCall::Unseen;
            };
            match jitperf_infer::call_ending(cpu, code, self.return_address()) {
                Some(CallSite::Direct(target)) => PrecedingCall::Direct(target),
                Some(_) => PrecedingCall::Indirect,
                None => PrecedingCall::Absent,
            }
        })
    }

    /// The rule for getting to the caller.
    #[inline]
    pub(crate) fn rule(&self, arch: &Arch) -> Option<&Rule> {
        let look_up = || self.module().and_then(|(module, offset)| module.rule_at(arch, offset));
        self.rule.get_or_init(look_up).as_ref()
    }

    /// How far the frame pointer is above the stack pointer, if the unwinder needs that and the code tells it.
    pub(crate) fn frame_pointer_height(&self, arch: &Arch) -> Option<i32> {
        *self.frame_pointer_height.get_or_init(|| {
            let (module, offset) = self.module()?;
            // A rule that counts from the stack pointer needs no frame pointer.
            if let Some(rule) = self.rule(arch)
                && matches!(rule.cfa, Cfa::Offset(base, _) if base == arch.cpu.stack_pointer())
            {
                return None;
            }
            let (start, code) = module.code_around(offset)?;
            jitperf_infer::frame_pointer_height(arch.cpu, code, (offset - start).try_into().ok()?)
        })
    }

    /// For a caller, how far its own caller's stack pointer is above its own. `None` unless the code tells that, and has a
    /// call here.
    pub fn frame_size_at_call(&self, arch: &Arch) -> Option<u64> {
        if !matches!(self.preceding_call(arch.cpu), PrecedingCall::Direct(_) | PrecedingCall::Indirect) {
            return None;
        }
        let Cfa::Offset(base, offset) = self.rule(arch)?.cfa else { return None };
        let size = if base == arch.cpu.stack_pointer() {
            offset
        } else if base == arch.cpu.frame_pointer() {
            offset.checked_add(self.frame_pointer_height(arch)?)?
        } else {
            return None;
        };
        size.try_into().ok()
    }

    #[inline]
    pub(crate) fn is_native(&self) -> bool {
        matches!(self.code, LocatedCode::Native(..))
    }

    /// Whether a JIT made the code, as far as can be told.
    pub fn is_generated(&self) -> bool {
        match &self.code {
            LocatedCode::Jit { .. } => true,
            LocatedCode::Native(binary, _) => binary.is_generated,
            LocatedCode::Interpreted { .. } => false,
            LocatedCode::Unknown => self.is_unlogged(),
        }
    }

    /// Whether the address is in generated code that nothing describes.
    pub fn is_unlogged(&self) -> bool {
        match (&self.code, &self.mapping) {
            (LocatedCode::Unknown, Some(mapping)) => {
                mapping.executable && mapping.file.backing == Backing::Memory
            }
            _ => false,
        }
    }
}
