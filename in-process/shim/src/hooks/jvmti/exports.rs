//! What the JVM calls.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{iter, mem};

use super::Position;
use super::ffi::{Callbacks, InlineRecord, Interface, Jvmti, Location, Method, Record, array};
use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting;
use crate::sys::Library;

/// A JVM does not start if an agent fails, so every call succeeds.
const OK: i32 = 0;

type Start = unsafe extern "C" fn(Interface, *const c_char, *const c_void) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnLoad(vm: Interface, options: *const c_char, reserved: *const c_void) -> i32 {
    // SAFETY: the arguments are the JVM's.
    unsafe { start(vm, c"Agent_OnLoad", true).map_or(OK, |other| other(vm, options, reserved)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: Interface, options: *const c_char, reserved: *const c_void) -> i32 {
    // SAFETY: the arguments are the JVM's.
    unsafe { start(vm, c"Agent_OnAttach", false).map_or(OK, |other| other(vm, options, reserved)) }
}

/// Starts the agent once, or gives the function of another agent for which the call was meant.
///
/// Many agents call one of their entry points from the other, and the loader sends that call to a preloaded
/// library. It is known by coming in the wrong phase, and it comes from the agent that was loaded last.
unsafe fn start(vm: Interface, entry: &CStr, is_for_startup: bool) -> Option<Start> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the caller gives a JVM.
    let jvmti = unsafe { Jvmti::new(vm) }.inspect_err(|&error| refused(error)).ok()?;
    let is_misdirected = jvmti.is_starting() != is_for_startup;
    if !is_misdirected && Hook::Jvmti.is_on() && !STARTED.swap(true, Relaxed) {
        let callbacks =
            Callbacks { compiled: Some(compiled), generated: Some(generated), ..Callbacks::default() };
        jvmti.subscribe(&callbacks).unwrap_or_else(refused);
        return None;
    }
    // SAFETY: it is not used again.
    unsafe { jvmti.dispose() };
    let other =
        is_misdirected.then(|| Library::all().iter().rev().find_map(|library| library.symbol(entry)))??;
    // SAFETY: JVMTI gives both entry points this type.
    Some(unsafe { mem::transmute::<*mut c_void, Start>(other.as_ptr()) })
}

fn refused(error: i32) {
    jitperf_guest::warn(&format!("jitperf: this JVM does not tell of its code (JVMTI error {error})\n"));
}

unsafe extern "C" fn compiled(
    jvmti: Jvmti,
    method: Method,
    size: i32,
    address: usize,
    location_count: i32,
    locations: *const Location,
    records: *const Record,
) {
    as_guest(|| {
        if sighting::is_wanted(Hook::Jvmti) {
            // SAFETY: the arguments are the JVM's.
            let positions = unsafe {
                inlined_positions(records)
                    .unwrap_or_else(|| own_positions(method, array(locations, location_count)))
            };
            super::compiled(jvmti, method, address, size.max(0) as usize, &positions);
        }
    });
}

/// HotSpot notes each position at the address after its code.
unsafe fn inlined_positions(records: *const Record) -> Option<Vec<Position>> {
    const INLINE_INFO: i32 = 2;
    // SAFETY: the caller gives null or a list, in which each record's kind tells its type.
    unsafe {
        let inlining =
            iter::successors(Some(records), |record| Some(record.as_ref()?.next)).find(|record| {
                record.as_ref().is_some_and(|it| (it.kind, it.major_version) == (INLINE_INFO, 1))
            })?;
        let inlining = &*inlining.cast::<InlineRecord>();
        let positions = array(inlining.stacks, inlining.count).iter().filter_map(|stack| {
            let method = *array(stack.methods, stack.depth).first()?;
            Some(Position { end: stack.address, method, bytecode: (*stack.bytecodes).into() })
        });
        Some(positions.collect())
    }
}

/// The standard's map, which notes where each position starts.
fn own_positions(method: Method, locations: &[Location]) -> Vec<Position> {
    let ends = locations.iter().skip(1).map(|next| next.address).chain([usize::MAX]);
    locations
        .iter()
        .zip(ends)
        .map(|(location, end)| Position { end, method, bytecode: location.bytecode })
        .collect()
}

unsafe extern "C" fn generated(_: Jvmti, name: *const c_char, address: usize, size: i32) {
    as_guest(|| {
        if sighting::is_wanted(Hook::Jvmti) && !name.is_null() {
            // SAFETY: the JVM gives a string.
            super::generated(unsafe { CStr::from_ptr(name) }.to_bytes(), address, size.max(0) as usize);
        }
    });
}
