//! For LLVM's libunwind, which searches a list of all registered FDEs for each frame of JIT code.
//!
//! A window is one FDE from a function's start to the end of its page at most. The rules of later functions there are
//! appended to it in place. That works only upwards, so when code is logged below a window's last function, the window
//! ends and its functions get an entry each.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

use jitperf_cfi::eh_frame::{Pointers, Program, Writer};

use super::library::{Library, Registration};
use super::table::FunctionTable;
use super::{Functions, PAGE, Strategy};
use crate::platform::registry::overlap::last_overlapping;
use crate::platform::sys::CPU;

pub(super) struct Windows {
    library: &'static Library,
    /// In ascending order. Two windows share only a function that crosses from one into the other.
    windows: Vec<Window>,
}

struct Window {
    /// This comes before `table`, so that it is dropped first.
    _registration: Registration,
    table: Arc<WindowTable>,
    code: Range<u64>,
    /// Where the last function ends that has been appended.
    filled_to: u64,
}

impl Windows {
    pub(super) fn new(library: &'static Library) -> Self {
        Self { library, windows: Vec::new() }
    }

    /// The indices of the windows that share a byte with `code`.
    fn overlapping(&self, code: &Range<u64>) -> Range<usize> {
        let first = self.windows.partition_point(|window| window.code.end <= code.start);
        first..first + self.windows[first..].iter().take_while(|window| window.code.start < code.end).count()
    }

    /// Ends a window, after giving each of its functions an entry of its own.
    fn dissolve(&mut self, index: usize, functions: &mut Functions) {
        let window = self.windows.remove(index);
        for (_, table) in functions.range_mut(window.code.clone()) {
            table.register_alone(self.library);
        }
    }

    fn open(&mut self, table: &mut FunctionTable, end: u64) {
        let code = table.code.start..end;
        let window_table = Arc::new(WindowTable::new(&code, table));
        // SAFETY: it is an FDE, and the window keeps it in memory for longer than the registration.
        let registration = unsafe { self.library.register(window_table.fde_address()) };
        table.windows.push(Arc::clone(&window_table));
        let filled_to = table.code.end;
        let index = self.windows.partition_point(|window| window.code.end < end);
        self.windows
            .insert(index, Window { _registration: registration, table: window_table, code, filled_to });
    }
}

impl Strategy for Windows {
    fn add(&mut self, table: &mut FunctionTable, functions: &mut Functions) {
        let code = table.code.clone();
        let mut is_covered = false;
        for index in self.overlapping(&code).rev() {
            if self.windows[index].append(table) {
                is_covered |= code.end <= self.windows[index].code.end;
            } else {
                self.dissolve(index, functions);
            }
        }
        if is_covered {
            return;
        }
        // A window takes memory, so only a JIT that packs its functions gets one.
        const NEAR: u64 = 256;
        let has_function_in =
            |range: Range<u64>| last_overlapping(functions, &range, |table| table.code.end).is_some();
        let room = code.end..window_end(&code);
        if has_function_in(code.start.saturating_sub(NEAR)..code.start)
            && !room.is_empty()
            && !has_function_in(room.clone())
            && self.overlapping(&room).is_empty()
        {
            self.open(table, room.end);
        } else {
            table.register_alone(self.library);
        }
    }

    fn clear(&mut self, code: &Range<u64>, functions: &mut Functions) {
        for index in self.overlapping(code).rev() {
            if self.windows[index].filled_to > code.start {
                self.dissolve(index, functions);
            }
        }
    }

    fn remove(&mut self, table: &FunctionTable, functions: &Functions) {
        for index in self.overlapping(&table.code).rev() {
            if functions.range(self.windows[index].code.clone()).next().is_none() {
                self.windows.remove(index);
            }
        }
    }
}

/// Where a window should end that starts with this function. An unwinder runs through a window's rules from their start,
/// so small functions get only a part of a page.
fn window_end(first: &Range<u64>) -> u64 {
    const FUNCTIONS: u64 = 32;
    let size = (FUNCTIONS * (first.end - first.start)).next_power_of_two().clamp(PAGE / 4, PAGE);
    first.end.checked_next_multiple_of(size).unwrap_or(first.end)
}

impl Window {
    /// False if the function is not above the last one, or if there is no room for its rules.
    fn append(&mut self, table: &mut FunctionTable) -> bool {
        let Some(gap) = table.code.start.checked_sub(self.filled_to) else { return false };
        let mut instructions = Vec::with_capacity(table.instructions().len() + 32);
        Program::resume_after_gap(CPU, &mut instructions, gap as u32);
        instructions.extend_from_slice(table.instructions());
        Program::begin_gap(CPU, &mut instructions);
        if !self.table.append(&instructions) {
            return false;
        }
        self.filled_to = table.code.end;
        table.windows.push(Arc::clone(&self.table));
        true
    }
}

/// A CIE, and an FDE with room to grow while other threads read it.
pub(super) struct WindowTable {
    words: Vec<AtomicU32>,
    /// The index of the FDE's first word, which is the size in bytes of the rest.
    fde_index: usize,
}

impl WindowTable {
    fn new(code: &Range<u64>, first: &FunctionTable) -> Self {
        let mut instructions = first.instructions().to_vec();
        Program::begin_gap(CPU, &mut instructions);
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, CPU, 0, Pointers::Absolute, false);
        let fde_offset = writer.fde(code.start, (code.end - code.start) as u32, &instructions) as usize;
        // Even the rules of tiny functions seldom take more than one and a half times their size.
        let room = (code.end - first.code.end) as usize * 3 / 2;
        let mut words: Vec<_> = words_of(&bytes).map(AtomicU32::new).collect();
        words.resize_with(words.len() + room / 4, AtomicU32::default);
        Self { words, fde_index: fde_offset / 4 }
    }

    fn fde_address(&self) -> usize {
        self.words[self.fde_index..].as_ptr().expose_provenance()
    }

    fn append(&self, instructions: &[u8]) -> bool {
        let length = &self.words[self.fde_index];
        let unused = &self.words[self.fde_index + 1 + length.load(Relaxed) as usize / 4..];
        let Some(room) = unused.get(..instructions.len().div_ceil(4)) else { return false };
        for (place, word) in room.iter().zip(words_of(instructions)) {
            place.store(word, Relaxed);
        }
        length.fetch_add(size_of_val(room) as u32, Release);
        true
    }
}

/// The last word is filled up with zeros, which are instructions that do nothing.
fn words_of(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.chunks(4).map(|chunk| {
        let mut word = [0; 4];
        word[..chunk.len()].copy_from_slice(chunk);
        u32::from_ne_bytes(word)
    })
}
