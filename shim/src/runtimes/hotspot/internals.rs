//! What only HotSpot's own variables tell.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::ffi::Method;
use crate::sys::{self, Library};

/// Where a method's bytecode is, by the tables that HotSpot exports for debuggers.
pub(super) struct Layout {
    const_method: usize,
    code_size: usize,
    const_method_size: usize,
    /// Up to JDK 25, a `jmethodID` points to a pointer to the `Method`, and is never freed.
    are_ids_pointers: AtomicBool,
}

impl Layout {
    pub(super) fn new(jvm: &Library) -> Option<Self> {
        let field = |names| look_up(jvm, "Struct", names, "Offset");
        Some(Self {
            const_method: field(&[("TypeName", c"Method"), ("FieldName", c"_constMethod")])?,
            code_size: field(&[("TypeName", c"ConstMethod"), ("FieldName", c"_code_size")])?,
            const_method_size: look_up(jvm, "Type", &[("TypeName", c"ConstMethod")], "Size")?,
            are_ids_pointers: AtomicBool::new(false),
        })
    }

    /// Those of the `Method` and of its `size` bytes of code.
    pub(super) fn addresses(&self, id: Method, size: usize) -> Option<(usize, usize)> {
        let is_proven = self.are_ids_pointers.load(Relaxed);
        // SAFETY: an earlier id has shown that ids are pointers, and our reference keeps the class's methods.
        let read = |at| unsafe { ptr::with_exposed_provenance::<usize>(at).read_volatile() };
        // A checked read takes a system call, and a program has tens of thousands of methods.
        let word = |at| if is_proven { Some(read(at)) } else { sys::read_words(at).map(|[word]| word) };
        let method = word(id.0).filter(|&method| method != 0)?;
        let constant = word(method.checked_add(self.const_method)?)?;
        if !is_proven && size > 0 {
            let noted = sys::read_value::<u16>(constant.checked_add(self.code_size)?)?;
            (usize::from(noted) == size).then(|| self.are_ids_pointers.store(true, Relaxed))?;
        }
        Some((method, constant.checked_add(self.const_method_size)?))
    }
}

/// A column of the row with these `names`, in `gHotSpotVMStructs` or `gHotSpotVMTypes`.
fn look_up(jvm: &Library, table: &str, names: &[(&str, &CStr)], column: &str) -> Option<usize> {
    let address = |name: String| Some(jvm.symbol(&CString::new(name).ok()?)?.addr().get());
    let number =
        |name| Some(sys::read_value::<u64>(address(format!("gHotSpotVM{table}Entry{name}"))?)? as usize);
    let offset = |column: &str| number(format!("{column}Offset"));
    let names =
        names.iter().map(|&(column, name)| Some((offset(column)?, name))).collect::<Option<Vec<_>>>()?;
    let [first] = sys::read_words(address(format!("gHotSpotVM{table}s"))?)?;
    // SAFETY: the table is constant, and its last row has no name.
    let text = |at: usize| unsafe {
        ptr::with_exposed_provenance::<*const c_char>(at).read().as_ref().map(|text| CStr::from_ptr(text))
    };
    let mut rows =
        (first..).step_by(number("ArrayStride".into())?).take_while(|row| text(row + names[0].0).is_some());
    let row = rows.find(|row| names.iter().all(|&(offset, name)| text(row + offset) == Some(name)))?;
    Some(sys::read_value::<u64>(row + offset(column)?)? as usize)
}

/// Runs `make_environment`, and undoes what that does to virtual threads.
///
/// From JDK 21 on, the first JVMTI environment makes every switch between virtual threads notify agents, which
/// can double a program's time. We ask for no event that needs it, and an agent that comes later sets it again.
pub(super) fn sparing_virtual_threads<T>(jvm: &Library, make_environment: impl FnOnce() -> T) -> T {
    let flag = jvm.hidden_variable(c"_ZN27JvmtiVTMSTransitionDisabler25_VTMS_notify_jvmti_eventsE");
    // SAFETY: it is a `bool` of a library that stays loaded.
    let flag = flag.map(|address| unsafe { AtomicU8::from_ptr(ptr::with_exposed_provenance_mut(address)) });
    let was_off = flag.filter(|flag| flag.load(Relaxed) == 0);
    let environment = make_environment();
    was_off.inspect(|flag| flag.store(0, Relaxed));
    environment
}
