//! What code is at an address in a process, at one moment.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_cfi::Cfa;
use jitperf_code::{Binary, Function, Module};
use jitperf_unwind::{Arch, Origin, Rule};

use crate::{Backing, MappedFile};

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
pub enum Code {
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

pub struct Location {
    /// For a caller, an address inside its call instruction.
    pub address: u64,
    /// JIT code lies on top of it.
    pub mapping: Option<Rc<Mapping>>,
    pub code: Code,
    rule: OnceCell<Option<Rule>>,
    frame_pointer_height: OnceCell<Option<i32>>,
}

impl Location {
    pub(crate) fn new(address: u64, mapping: Option<Rc<Mapping>>, code: Code) -> Self {
        Self { address, mapping, code, rule: OnceCell::new(), frame_pointer_height: OnceCell::new() }
    }

    /// The same place, for a sample of which more is known than the code's own rule says.
    pub(crate) fn with_rule(&self, rule: Rule) -> Self {
        Self { rule: Some(rule).into(), ..Self::new(self.address, self.mapping.clone(), self.code.clone()) }
    }

    /// The module, and the offset in it.
    pub fn module(&self) -> Option<(&dyn Module, u64)> {
        match &self.code {
            Code::Jit { placement, .. } => Some((&*placement.function, self.address - placement.start)),
            Code::Native(binary, address) => Some((&**binary, *address)),
            Code::Interpreted { function, offset } => Some((&**function, (*offset).into())),
            Code::Unknown => None,
        }
    }

    /// Whether it is in generated code that nothing describes.
    pub fn is_unlogged(&self) -> bool {
        let is_generated =
            |mapping: &Rc<Mapping>| mapping.executable && mapping.file.backing == Backing::Memory;
        matches!(self.code, Code::Unknown) && self.mapping.as_ref().is_some_and(is_generated)
    }
}

/// The unwinder's view of a location.
pub(crate) struct Located(pub(crate) Rc<Location>);

impl jitperf_unwind::Code for Located {
    #[inline]
    fn origin(&self) -> Origin {
        match (&self.0.code, &self.0.mapping) {
            (Code::Jit { .. } | Code::Interpreted { .. }, _) => Origin::Jit,
            (Code::Native(..), _) => Origin::Binary,
            (Code::Unknown, Some(mapping)) if mapping.executable => Origin::Unknown,
            (Code::Unknown, _) => Origin::NotExecutable,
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
