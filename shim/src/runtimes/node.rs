//! Node exports V8's interface. So the library can follow its isolates, or else set the flags for V8's log, which are not
//! allowed in `NODE_OPTIONS`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;
use std::ops::Range;

use super::{RuntimeHooks, v8};
use crate::settings::{self, Hook, Switching};
use crate::sys;

/// With these flags, Node gets none of ours. It refuses a snapshot that was made with other flags for V8, and has no code
/// to name without a JIT.
const LEAVE_ALONE: [&str; 4] =
    ["--snapshot-blob", "--build-snapshot", "--jitless", "--experimental-sea-config"];

/// `v8::V8::SetFlagsFromCommandLine`, and its type.
const SET_FLAGS: &CStr = c"_ZN2v82V823SetFlagsFromCommandLineEPiPPcb";
type SetFlags = unsafe extern "C" fn(count: &mut c_int, words: *mut *const c_char, remove_flags: bool);

/// `v8::V8::GetVersion`, and its type.
const GET_VERSION: &CStr = c"_ZN2v82V810GetVersionEv";
type GetVersion = unsafe extern "C" fn() -> *const c_char;

/// The major and minor versions of V8, after Node 16's and before Node 22's, in which [`profiler_may_deadlock`].
const DEADLOCKING_VERSIONS: Range<(u32, u32)> = (9, 5)..(12, 4);

pub(super) struct Node;

impl RuntimeHooks for Node {
    #[inline]
    fn is_program(name: &[u8]) -> bool {
        is_named_node(name) || is_linked()
    }

    fn switch_on(switching: Switching, arguments: &[&CStr]) {
        let Some(set_flags) = sys::global_symbol(SET_FLAGS) else { return };
        // SAFETY: the function's mangled name says that it has this type.
        let set_flags = unsafe { mem::transmute::<*mut c_void, SetFlags>(set_flags.as_ptr()) };
        let given = names_of_given_flags(arguments);
        let is_followed = v8::isolates::follow_isolates().is_some();
        if let Some(flag) = given.iter().find(|flag| LEAVE_ALONE.contains(&flag.as_str())) {
            Hook::RuntimeLog.debug(format_args!("gave Node no flags, because of {flag}"));
            return;
        }
        // A packaged application may carry only a snapshot or cached code, which V8 refuses under other flags.
        if !is_named_node(sys::file_name(arguments[0].to_bytes())) {
            return;
        }
        if is_followed {
            if !switching.keeps_inlining {
                give_to_v8(&v8::NO_INLINING_FLAGS, set_flags);
            }
            return;
        }

        let mut flags = Vec::from(v8::STACK_FLAGS);
        if given.iter().any(|flag| v8::starts_its_profiler(flag)) && profiler_may_deadlock() {
            flags.retain(|&flag| flag != v8::INTERPRETED_FRAMES_FLAG);
        }
        let user_wants_the_log = given.iter().any(|flag| v8::writes_the_log(flag));
        if user_wants_the_log || given.iter().any(|flag| v8::may_pause_the_log(flag)) {
            flags.push(v8::PERF_MAP_FLAG);
        }
        if !user_wants_the_log && v8::log::prepare() {
            flags.extend(v8::log::FLAGS);
        }
        if !switching.keeps_inlining {
            flags.extend(v8::NO_INLINING_FLAGS);
        }
        give_to_v8(&flags, set_flags);
    }
}

/// Whether the program is Node, or has been linked with it.
#[inline]
pub(super) fn is_linked() -> bool {
    sys::is_linked!(node_module_register)
}

#[inline]
fn is_named_node(name: &[u8]) -> bool {
    matches!(name, [b'n', b'o', b'd', b'e', ..])
}

/// Whether V8's own profiler can hang with native frames for interpreted functions. Its signal handler then looks code
/// up under a lock that the interrupted thread may hold.
fn profiler_may_deadlock() -> bool {
    v8_version().is_some_and(|version| DEADLOCKING_VERSIONS.contains(&version))
}

fn v8_version() -> Option<(u32, u32)> {
    let get_version = sys::global_symbol(GET_VERSION)?;
    // SAFETY: the mangled name says that the function has no parameters. It returns a constant string.
    let version =
        unsafe { CStr::from_ptr(mem::transmute::<*mut c_void, GetVersion>(get_version.as_ptr())()) };
    let mut numbers = version.to_str().ok()?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn names_of_given_flags(arguments: &[&CStr]) -> Vec<String> {
    let node_options = settings::variable("NODE_OPTIONS");
    let arguments = arguments.iter().filter_map(|argument| argument.to_str().ok());
    arguments.chain(node_options.split_whitespace()).map(v8::flag_name).collect()
}

fn give_to_v8(flags: &[&str], set_flags: SetFlags) {
    let flags: Vec<_> = flags.iter().filter_map(|&flag| CString::new(flag).ok()).collect();
    let mut words = vec![c"node".as_ptr()];
    words.extend(flags.iter().map(|flag| flag.as_ptr()));
    let mut count = words.len() as c_int;
    // When V8 is asked to remove the flags that it knows from a command line, it passes over the others in silence.
    let remove_flags = true;
    // SAFETY: the words are strings, and V8 has not started yet. It copies the flags' values.
    unsafe { set_flags(&mut count, words.as_mut_ptr(), remove_flags) };
}
