//! Finds the process's unwinder, and tells which kind it is.
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use jitperf_guest::{NoCancel, Slot};

use super::table::FunctionTable;
use crate::Error;

/// Room for libgcc's `struct object`, its record of one table, which has six or seven words.
pub(super) type Object = [AtomicUsize; 8];

type FindFde = unsafe extern "C" fn(usize, *mut [usize; 3]) -> usize;
type TakeTable = unsafe extern "C" fn(usize);
type TakeTableAndObject = unsafe extern "C" fn(usize, *const Object);
type GiveObjectBack = unsafe extern "C" fn(usize) -> *const Object;

/// An unwinder's functions, in the order of [`NAMES`]. LLVM's libunwind may lack the last three.
#[derive(Clone, Copy)]
#[repr(C)]
struct Symbols {
    find_fde: Option<FindFde>,
    register: Option<TakeTable>,
    deregister: Option<TakeTable>,
    register_object: Option<TakeTableAndObject>,
    register_array: Option<TakeTableAndObject>,
    deregister_object: Option<GiveObjectBack>,
}

macro_rules! unwinder_symbols {
    ($($name:literal)*) => {
        const NAMES: [&str; 6] = [$(concat!($name, "\0")),*];
        // The references are weak, so that they neither fail a link nor make a program load an unwinder.
        global_asm!(
            ".pushsection .data.rel.ro.jitperf_linked_unwinder_, \"aw\"; .balign 8",
            ".weak jitperf_linked_unwinder_; .hidden jitperf_linked_unwinder_; jitperf_linked_unwinder_:",
            $(concat!(".weak ", $name, "; .dc.a ", $name),)*
            ".popsection",
        );
    };
}

unwinder_symbols! {
    "_Unwind_Find_FDE" "__register_frame" "__deregister_frame"
    "__register_frame_info" "__register_frame_info_table" "__deregister_frame_info"
}

unsafe extern "C" {
    safe static jitperf_linked_unwinder_: Symbols;
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// libgcc from 13 on.
    LibgccWithTree,
    /// libgcc up to 12.
    LibgccWithList(ArrayCalls),
    Llvm,
}

/// libgcc's calls for an array of tables that ends in a null pointer.
#[derive(Clone, Copy)]
pub(super) struct ArrayCalls {
    pub(super) register: TakeTableAndObject,
    pub(super) deregister: GiveObjectBack,
}

pub(super) struct Library {
    pub(super) kind: Kind,
    register: TakeTable,
    deregister: TakeTable,
}

impl Library {
    /// The first call asks the loader, so no lock may be held for it.
    pub(super) fn of_process() -> Result<&'static Self, Error> {
        static FOUND: Slot<Option<Library>> = Slot::new();
        let found = match FOUND.get() {
            Some(found) => found,
            None => FOUND.replace(None, Self::find()).unwrap_or_else(|earlier| earlier),
        };
        found.as_ref().ok_or(Error::Invalid("the process has no unwinder that takes rules"))
    }

    #[cold]
    fn find() -> Option<Self> {
        let _no_cancel = NoCancel::new();
        let symbols = in_shared_library().unwrap_or(jitperf_linked_unwinder_);
        let kind = kind_of_libgcc(&symbols).unwrap_or(Kind::Llvm);
        symbols.find_fde?;
        Some(Self { kind, register: symbols.register?, deregister: symbols.deregister? })
    }

    /// # Safety
    /// `fde` is an FDE that stays in memory until the result is dropped. For libgcc, a zero word follows it.
    pub(super) unsafe fn register(&'static self, fde: usize) -> Registration {
        // SAFETY: the caller's promise.
        unsafe { (self.register)(fde) };
        Registration { library: self, fde }
    }
}

/// While it lives, the unwinder knows an FDE.
pub(super) struct Registration {
    library: &'static Library,
    fde: usize,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the FDE has been registered, and is still in memory.
        unsafe { (self.library.deregister)(self.fde) };
    }
}

/// The functions of the shared library that has the process's unwinder, or of libgcc if the process has none yet.
///
/// Asking that library itself passes by the preload library's hook, which would log each function a second time.
fn in_shared_library() -> Option<Symbols> {
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    let linked = jitperf_linked_unwinder_.find_fde.map(|function| function as usize);
    // SAFETY: the names end in a NUL, and each symbol has the type that it is given.
    let symbols = unsafe {
        // Naming `dlopen` to the linker would give every static program a warning.
        let open =
            mem::transmute::<*mut c_void, Option<Open>>(libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr()));
        let library = match (open, linked.map(file_of)) {
            (Some(open), None) => open(c"libgcc_s.so.1".as_ptr(), libc::RTLD_LAZY),
            (Some(open), Some(Some(file))) => open(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD),
            _ => ptr::null_mut(),
        };
        let addresses =
            (!library.is_null()).then(|| NAMES.map(|name| libc::dlsym(library, name.as_ptr().cast())));
        // The host must not take a failure here for one of its own.
        libc::dlerror();
        mem::transmute::<[*mut c_void; 6], Symbols>(addresses?)
    };
    // A library that has a private copy of the unwinder gives that of one of its dependencies.
    let found = symbols.find_fde? as usize;
    linked.is_none_or(|linked| linked == found).then_some(symbols)
}

fn file_of(function: usize) -> Option<&'static CStr> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeros are a valid value, and the name lives as long as the library, to which this code is bound.
    unsafe {
        libc::dladdr(ptr::without_provenance(function), info.as_mut_ptr());
        let name = info.assume_init().dli_fname;
        (!name.is_null()).then(|| CStr::from_ptr(name))
    }
}

/// Tells by its behaviour which libgcc this is, since a static one has no version. `None` if it is not libgcc.
fn kind_of_libgcc(symbols: &Symbols) -> Option<Kind> {
    /// Another thread's exception may move the objects to another list before they are seen.
    const TRIES: u32 = 5;
    let (find_fde, register) = (symbols.find_fde?, symbols.register_object?);
    let calls = ArrayCalls { register: symbols.register_array?, deregister: symbols.deregister_object? };
    for _ in 0..TRIES {
        let objects = [Object::default(), Object::default()];
        // The tables describe the objects' own addresses, at which no code can be.
        let addresses = objects.each_ref().map(|object| object.as_ptr().addr());
        let tables = addresses.map(|address| FunctionTable::new(address as u64..address as u64 + 1, &[]));
        for (table, object) in tables.iter().zip(&objects) {
            // SAFETY: both stay in place until they are deregistered below.
            unsafe { register(table.fde_address(), object) };
        }
        let is_linked = objects[1].iter().any(|word| word.load(Relaxed) == addresses[0]);
        // SAFETY: the call takes any address, and fills three words.
        let is_found = unsafe { find_fde(addresses[0], &mut [0; 3]) } != 0;
        for table in &tables {
            // SAFETY: it was registered above.
            unsafe { (calls.deregister)(table.fde_address()) };
        }
        if !is_found {
            return None;
        } else if is_linked {
            return Some(Kind::LibgccWithList(calls));
        }
    }
    Some(Kind::LibgccWithTree)
}
