//! What JVMTI does not tell, and only HotSpot's own variables do.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::ffi::MethodId;
use crate::sys::{self, LoadedLibrary};

/// Where a method's bytecode is, by the tables that HotSpot exports for debuggers.
pub(super) struct MethodLayout {
    /// The offset of `Method::_constMethod`.
    const_method: usize,
    /// The offset of `ConstMethod::_code_size`.
    code_size: usize,
    /// The size of a `ConstMethod`, which the bytecode follows.
    const_method_size: usize,
    /// Up to JDK 25, a `jmethodID` points to a pointer to the `Method`, and is never freed. This is set once a method
    /// has proved that of this JVM.
    are_ids_pointers: AtomicBool,
}

/// The two addresses to which an interpreted frame points.
pub(super) struct MethodAddresses {
    /// The address of HotSpot's `Method`.
    pub(super) method: usize,
    pub(super) bytecode: usize,
}

impl MethodLayout {
    pub(super) fn new(jvm: &LoadedLibrary) -> Option<Self> {
        let fields = DebuggerTable { jvm, name: "Struct" };
        let types = DebuggerTable { jvm, name: "Type" };
        let field_offset =
            |class, field| fields.look_up(&[("TypeName", class), ("FieldName", field)], "Offset");
        Some(Self {
            const_method: field_offset(c"Method", c"_constMethod")?,
            code_size: field_offset(c"ConstMethod", c"_code_size")?,
            const_method_size: types.look_up(&[("TypeName", c"ConstMethod")], "Size")?,
            are_ids_pointers: AtomicBool::new(false),
        })
    }

    /// `bytecode_size` is what JVMTI says of the method. To find the same size in memory proves that ids are pointers.
    pub(super) fn addresses(&self, id: MethodId, bytecode_size: usize) -> Option<MethodAddresses> {
        let is_proven = self.are_ids_pointers.load(Relaxed);
        // A checked read takes a system call, and a program has tens of thousands of methods.
        let read_pointer = |address| {
            if is_proven {
                // SAFETY: an earlier id has shown that ids are pointers, and our reference keeps the class's methods.
                Some(unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
            } else {
                sys::read_words(address).map(|[word]| word)
            }
        };
        let method = read_pointer(id.0).filter(|&method| method != 0)?;
        let const_method = read_pointer(method.checked_add(self.const_method)?)?;
        if !is_proven && bytecode_size > 0 {
            let size_in_memory = sys::read_value::<u16>(const_method.checked_add(self.code_size)?)?;
            if usize::from(size_in_memory) != bytecode_size {
                return None;
            }
            self.are_ids_pointers.store(true, Relaxed);
        }
        Some(MethodAddresses { method, bytecode: const_method.checked_add(self.const_method_size)? })
    }
}

/// `gHotSpotVMStructs` or `gHotSpotVMTypes`. Further variables give the size of a row and the offset of each column.
struct DebuggerTable<'a> {
    jvm: &'a LoadedLibrary,
    /// `Struct` or `Type`.
    name: &'a str,
}

impl DebuggerTable<'_> {
    /// Finds the row that has each of the `keys`, which are columns with their texts. Returns its number in `column`.
    fn look_up(&self, keys: &[(&str, &CStr)], column: &str) -> Option<usize> {
        let mut texts_by_offset = Vec::with_capacity(keys.len());
        for &(key_column, text) in keys {
            texts_by_offset.push((self.column_offset(key_column)?, text));
        }
        let &(name_offset, _) = texts_by_offset.first()?;
        let [first_row] = sys::read_words(self.variable("s")?)?;
        let row_size = read_number(self.variable("EntryArrayStride")?)?;
        // SAFETY: the table is constant, and no row after the last is read.
        let text_at = |address: usize| unsafe {
            let text = ptr::with_exposed_provenance::<*const c_char>(address).read();
            text.as_ref().map(|text| CStr::from_ptr(text))
        };
        // The last row has no name.
        let mut rows = (first_row..).step_by(row_size).take_while(|row| text_at(row + name_offset).is_some());
        let row = rows
            .find(|row| texts_by_offset.iter().all(|&(offset, text)| text_at(row + offset) == Some(text)))?;
        read_number(row + self.column_offset(column)?)
    }

    fn column_offset(&self, column: &str) -> Option<usize> {
        read_number(self.variable(&format!("Entry{column}Offset"))?)
    }

    /// The address of the table's variable whose name ends in `suffix`.
    fn variable(&self, suffix: &str) -> Option<usize> {
        let name = CString::new(format!("gHotSpotVM{}{suffix}", self.name)).ok()?;
        Some(self.jvm.symbol(&name)?.addr().get())
    }
}

fn read_number(address: usize) -> Option<usize> {
    Some(sys::read_value::<u64>(address)? as usize)
}

/// Runs `make_environment`, and undoes what that does to virtual threads.
///
/// From JDK 21 on, the first JVMTI environment makes every switch between virtual threads notify agents, which
/// can double a program's time. We ask for no event that needs the notices, and an agent that comes later sets the
/// JVM's flag for them again.
pub(super) fn sparing_virtual_threads<T>(jvm: &LoadedLibrary, make_environment: impl FnOnce() -> T) -> T {
    let flag = jvm.hidden_variable(c"_ZN27JvmtiVTMSTransitionDisabler25_VTMS_notify_jvmti_eventsE");
    // SAFETY: the variable is a `bool` of a library that stays loaded.
    let flag = flag.map(|address| unsafe { AtomicU8::from_ptr(ptr::with_exposed_provenance_mut(address)) });
    let flag_to_clear = flag.filter(|flag| flag.load(Relaxed) == 0);
    let environment = make_environment();
    if let Some(flag) = flag_to_clear {
        flag.store(0, Relaxed);
    }
    environment
}
