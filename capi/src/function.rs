//! From the header's `jitperf_function` to the agent's [`Function`].

use std::ffi::c_char;
use std::mem::{MaybeUninit, offset_of};
use std::slice;

use jitperf_agent::{
    Agent, Error, Function, FunctionId, Line, LineTable, Register, Step, Table, Unwind, read_memory,
};

use crate::argument::{Growing, array, is_possible, string};
use crate::observer::{self, OBSERVER};
use crate::outcome::Failure;

const UNWIND_NONE: u32 = 0;
const UNWIND_EH_FRAME: u32 = 1;
const UNWIND_FRAME_POINTER: u32 = 2;
const UNWIND_LEAF: u32 = 3;
const UNWIND_STEPS: u32 = 4;

const CHECKED_COPY: u32 = 1;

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
}

// SAFETY: it starts with its size, and holds only integers and raw pointers.
unsafe impl Growing for CFunction {
    const MIN_SIZE: usize = offset_of!(Self, unwind_kind);
}

/// `jitperf_step`.
#[repr(C)]
struct CStep {
    offset: u32,
    kind: u16,
    reg: u16,
    bytes: u32,
}

/// `jitperf_line`.
#[repr(C)]
struct CLine {
    offset: u32,
    line: u32,
    column: u32,
    file: *const c_char,
}

/// Rows whose `file` is null or a string.
struct Lines<'a> {
    rows: &'a [CLine],
    file: &'a [u8],
}

impl LineTable for Lines<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn row(&self, index: usize) -> Line<'_> {
        let row = &self.rows[index];
        // SAFETY: the struct's promise.
        let file = unsafe { string(row.file) }.unwrap_or(self.file);
        Line::new(row.offset, file, row.line).column(row.column)
    }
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
        if !agent.is_enabled() && agent.failure().is_none() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let logged = unsafe { self.log_with_unwind(agent) }?;
        if let Some(id) = id {
            *id = logged;
        }
        if let Some(observer) = OBSERVER.get().filter(|_| logged.index() != 0) {
            // SAFETY: the agent has just read these bytes.
            (observer.logged)(logged.address(), unsafe { slice::from_raw_parts(self.code, self.code_size) });
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn log_with_unwind(&self, agent: &Agent) -> Result<FunctionId, Error> {
        if self.flags & !CHECKED_COPY != 0 {
            return Err(Error::Invalid("flags holds an unknown flag"));
        }
        let mut few_steps = [const { MaybeUninit::uninit() }; STEPS_ON_STACK];
        let (mut many_steps, mut table_copy) = (Vec::new(), Vec::new());
        // SAFETY: the caller's promise.
        unsafe {
            let unwind = match self.unwind_kind {
                UNWIND_NONE => Unwind::None,
                UNWIND_EH_FRAME => Unwind::Table(self.table(&mut table_copy)?),
                UNWIND_FRAME_POINTER => Unwind::FramePointer,
                UNWIND_LEAF => Unwind::Leaf,
                UNWIND_STEPS => Unwind::Steps(self.steps(&mut few_steps, &mut many_steps)?),
                _ => return Err(Error::Invalid("unwind_kind is unknown")),
            };
            self.log_with_lines(agent, self.name_and_code()?.unwind(unwind))
        }
    }

    #[inline]
    unsafe fn log_with_lines(&self, agent: &Agent, function: Function<'_>) -> Result<FunctionId, Error> {
        // SAFETY: the caller's promise.
        let (rows, file) = unsafe {
            (
                array(self.lines, self.line_count, "lines is null, or line_count is too large")?,
                string(self.file),
            )
        };
        if file.is_none() && rows.iter().any(|row| row.file.is_null()) {
            return Err(Error::Invalid("a line has no file, and neither has the function"));
        }
        agent.log(function.line_table(&Lines { rows, file: file.unwrap_or_default() }))
    }

    #[inline]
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

    #[inline]
    unsafe fn steps<'a>(
        &self,
        few: &'a mut [MaybeUninit<(u32, Step)>],
        many: &'a mut Vec<(u32, Step)>,
    ) -> Result<&'a [(u32, Step)], Error> {
        // SAFETY: the caller's promise.
        let given =
            unsafe { array(self.steps, self.step_count, "steps is null, or step_count is too large") }?;
        let room = if given.len() <= few.len() {
            &mut few[..given.len()]
        } else {
            many.try_reserve(given.len()).map_err(|_| Error::Exhausted(libc::ENOMEM))?;
            &mut many.spare_capacity_mut()[..given.len()]
        };
        for (place, step) in room.iter_mut().zip(given) {
            place.write((step.offset, step.step()?));
        }
        // SAFETY: the loop has written every item.
        Ok(unsafe { room.assume_init_ref() })
    }
}

impl CStep {
    #[inline]
    fn step(&self) -> Result<Step, Error> {
        let register = Register(self.reg);
        // The numbers are the header's `JITPERF_STEP_*`.
        Ok(match self.kind {
            1 => Step::Push(register),
            2 => Step::Pop(register),
            3 => Step::Alloc(self.bytes),
            4 => Step::Free(self.bytes),
            5 => Step::Save(register, self.bytes),
            6 => Step::Restore(register),
            7 => Step::SetFramePointer(self.bytes),
            8 => Step::ResetStack(self.bytes),
            9 => Step::Remember,
            10 => Step::Recall,
            11 => Step::ToggleSigning,
            _ => return Err(Error::Invalid("a step's kind is unknown")),
        })
    }
}
