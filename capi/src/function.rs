//! From the header's `jitperf_function` to the agent's [`Function`].

use std::ffi::c_char;
use std::mem::{MaybeUninit, offset_of};
use std::slice;

use jitperf_agent::{Agent, Error, Function, FunctionId, Table, Unwind, read_memory};

use crate::argument::{Growing, array, is_possible, string};
use crate::observer::{self, OBSERVER, Observer};
use crate::outcome::Failure;
use crate::source::{self, CInline, CLine, CPosition, Rows};
use crate::steps::{self, CStep};

const UNWIND_NONE: u32 = 0;
const UNWIND_EH_FRAME: u32 = 1;
const UNWIND_FRAME_POINTER: u32 = 2;
const UNWIND_LEAF: u32 = 3;
const UNWIND_STEPS: u32 = 4;

const CHECKED_COPY: u32 = 1;
const BYTECODE: u32 = 2;

/// Only a function with more steps than this costs an allocation.
const STEPS_ON_STACK: usize = 64;

/// `jitperf_function`.
#[repr(C)]
#[derive(Debug)]
pub struct CFunction {
    struct_size: usize,
    name: *const c_char,
    code: *const u8,
    code_size: usize,
    unwind_kind: u32,
    flags: u32,
    eh_frame: *const u8,
    eh_frame_size: usize,
    eh_frame_address: usize,
    fde_offset: usize,
    steps: *const CStep,
    step_count: usize,
    file: *const c_char,
    lines: *const CLine,
    line_count: usize,
    address: usize,
    name_size: usize,
    id: *mut FunctionId,
    inlines: *const CInline,
    inline_count: usize,
    positions: *const CPosition,
    position_count: usize,
    first_line: usize,
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl Growing for CFunction {
    const MIN_SIZE: usize = offset_of!(Self, unwind_kind);
}

/// Each method needs the struct's pointers to be null or what the header says.
impl CFunction {
    #[inline]
    pub(crate) unsafe fn log(&self) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let mut id = unsafe { self.id.as_mut() };
        if let Some(id) = &mut id {
            **id = FunctionId::default();
        }
        if !observer::allows_logging() {
            return Ok(());
        }
        let agent = Agent::global()?;
        if !agent.is_enabled() {
            return agent.failure().map_or(Ok(()), |_| Err(Error::Stopped.into()));
        }
        let mut fault = None;
        // SAFETY: the caller's promise.
        let logged = unsafe { self.log_what_is_sound(agent, &mut fault) }?;
        if let Some(id) = id {
            *id = logged;
        }
        if let Some(observer) = OBSERVER.get().filter(|_| logged.index() != 0) {
            // SAFETY: the caller's promise.
            unsafe { self.show_to(observer, logged) };
        }
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }

    #[inline(always)]
    unsafe fn log_what_is_sound(
        &self,
        agent: &Agent,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        if self.flags & !(CHECKED_COPY | BYTECODE) != 0 {
            return Err(Error::Invalid("flags holds an unknown flag"));
        }
        // SAFETY: the caller's promise.
        unsafe {
            let function = self.name_and_code()?;
            if self.unwind_kind == UNWIND_NONE
                && self.line_count | self.position_count | self.inline_count == 0
            {
                return agent.log_in_place(&function, fault);
            }
            self.log_described(agent, function, fault)
        }
    }

    #[inline(never)]
    unsafe fn log_described(
        &self,
        agent: &Agent,
        function: Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        let mut few_steps = [const { MaybeUninit::uninit() }; STEPS_ON_STACK];
        let (mut many_steps, mut table_copy) = (Vec::new(), Vec::new());
        // SAFETY: the caller's promise.
        let (unwind, rows, inlines) = unsafe {
            let unwind = match self.unwind_kind {
                UNWIND_NONE => Unwind::None,
                UNWIND_EH_FRAME => or_nothing(self.table(&mut table_copy).map(Unwind::Table), fault),
                UNWIND_FRAME_POINTER => Unwind::FramePointer,
                UNWIND_LEAF => Unwind::Leaf,
                UNWIND_STEPS => {
                    let steps = steps::convert(self.steps, self.step_count, &mut few_steps, &mut many_steps);
                    or_nothing(steps.map(Unwind::Steps), fault)
                }
                _ => or_nothing(Err(Error::Invalid("unwind_kind is unknown")), fault),
            };
            let file = string(self.file);
            let rows = match self.position_count {
                0 => or_nothing(Rows::of_lines(self.lines, self.line_count, file), fault),
                count => or_nothing(Rows::of_positions(self.positions, count, file), fault),
            };
            let inlines = match self.inline_count {
                0 => Vec::new(),
                count => or_nothing(source::inlines(self.inlines, count, file), fault),
            };
            (unwind, rows, inlines)
        };
        let first_line = self.first_line.try_into().unwrap_or(0);
        agent.log_in_place(
            &function.unwind(unwind).line_table(&rows).inlines(&inlines).first_line(first_line),
            fault,
        )
    }

    unsafe fn show_to(&self, observer: &Observer, logged: FunctionId) {
        let size = self.code_size.min(Observer::HEAD);
        if self.flags & CHECKED_COPY == 0 {
            // SAFETY: the caller's promise.
            return (observer.logged)(logged, unsafe { slice::from_raw_parts(self.code, size) });
        }
        // Another thread may have unmapped the code by now.
        let head = &mut [0; Observer::HEAD][..size];
        if read_memory(self.code.expose_provenance(), head).is_ok() {
            (observer.logged)(logged, head);
        }
    }

    #[inline(always)]
    unsafe fn name_and_code(&self) -> Result<Function<'_>, Error> {
        const BAD_CODE: &str = "code is null, or code_size is over 1 GiB";
        // SAFETY: the caller's promise.
        let function = unsafe {
            let name = match self.name_size {
                0 => string(self.name).ok_or(Error::Invalid("name is null"))?,
                size => array(self.name.cast(), size, "name is null, or name_size is too large")?,
            };
            if self.flags & CHECKED_COPY == 0 {
                Function::new(name, array(self.code, self.code_size, BAD_CODE)?)
            } else if is_possible(self.code, self.code_size) {
                Function::checked(name, self.code.expose_provenance(), self.code_size)
            } else {
                return Err(Error::Invalid(BAD_CODE));
            }
        };
        let function = if self.flags & BYTECODE == 0 { function } else { function.bytecode() };
        Ok(if self.address == 0 { function } else { function.at(self.address as u64) })
    }

    unsafe fn table<'a>(&'a self, copy: &'a mut Vec<u8>) -> Result<Table<'a>, Error> {
        const BAD_TABLE: &str = "eh_frame is null, or eh_frame_size is 0 or over 1 GiB";
        const PIECE: usize = 1 << 16;
        if self.eh_frame_size == 0 || !is_possible(self.eh_frame, self.eh_frame_size) {
            return Err(Error::Invalid(BAD_TABLE));
        }
        let lies_at = self.eh_frame.expose_provenance();
        let bytes = if self.flags & CHECKED_COPY == 0 {
            // SAFETY: the caller's promise.
            unsafe { array(self.eh_frame, self.eh_frame_size, BAD_TABLE) }?
        } else {
            // In pieces, so that a size that is far too large fails before it has cost much memory.
            for start in (0..self.eh_frame_size).step_by(PIECE) {
                let size = PIECE.min(self.eh_frame_size - start);
                copy.try_reserve(size).map_err(|_| Error::Exhausted(libc::ENOMEM))?;
                copy.resize(start + size, 0);
                read_memory(lies_at + start, &mut copy[start..])?;
            }
            copy
        };
        let table = Table::new(
            bytes,
            if self.eh_frame_address == 0 { lies_at } else { self.eh_frame_address } as u64,
        );
        Ok(if self.fde_offset == 0 { table } else { table.only(self.fde_offset) })
    }
}

#[inline(always)]
fn or_nothing<T: Default>(part: Result<T, Error>, fault: &mut Option<Error>) -> T {
    part.unwrap_or_else(|error| {
        fault.get_or_insert(error);
        T::default()
    })
}
