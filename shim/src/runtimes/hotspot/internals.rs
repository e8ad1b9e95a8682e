//! What JVMTI does not tell, and only HotSpot's own variables do.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::ffi::{ClassRef, MethodId};
use super::names;
use crate::sys::{self, LoadedLibrary};

/// Where the methods of a class are, by the tables that HotSpot exports for debuggers.
///
/// From JDK 26 on, a `jmethodID` is a mere number. So the way leads from the class to its methods, and from each to its id.
pub(super) struct MethodLayout {
    /// The address of `java_lang_Class::_klass_offset`, which the JVM sets as it starts.
    klass_offset: usize,
    /// The offsets of `InstanceKlass::_methods` and `_methods_jmethod_ids`.
    methods: usize,
    method_ids: usize,
    /// The offset of `InstanceKlass::_source_debug_extension`.
    source_map: Option<usize>,
    /// The offset of `Method::_constMethod`.
    const_method: usize,
    /// The offset of `ConstMethod::_method_idnum`.
    id_number: usize,
    /// The size of a `ConstMethod`, which the bytecode follows.
    const_method_size: usize,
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
        let field =
            |class, field, column| fields.look_up(&[("TypeName", class), ("FieldName", field)], column);
        Some(Self {
            klass_offset: field(c"java_lang_Class", c"_klass_offset", "Address")?,
            methods: field(c"InstanceKlass", c"_methods", "Offset")?,
            method_ids: field(c"InstanceKlass", c"_methods_jmethod_ids", "Offset")?,
            source_map: field(c"InstanceKlass", c"_source_debug_extension", "Offset"),
            const_method: field(c"Method", c"_constMethod", "Offset")?,
            id_number: field(c"ConstMethod", c"_method_idnum", "Offset")?,
            const_method_size: types.look_up(&[("TypeName", c"ConstMethod")], "Size")?,
        })
    }

    /// The methods of a class, by their ids. `known` is one of those ids.
    ///
    /// The collector may move the class's object while it is read. That gives `None`, and another try may succeed.
    pub(super) fn addresses(
        &self,
        class: ClassRef,
        known: MethodId,
    ) -> Option<BTreeMap<MethodId, MethodAddresses>> {
        let klass = self.klass_of(class)?;
        let [ids] = sys::read_words(klass.checked_add(self.method_ids)?)?;
        let ids = read_array(ids)?;
        // No other class has this id, so the rest can be trusted.
        if !ids.contains(&known.0) {
            return None;
        }

        let [methods] = sys::read_words(klass + self.methods)?;
        let mut addresses = BTreeMap::new();
        for method in read_array(methods)? {
            // A checked read takes a system call, and a program has tens of thousands of methods.
            // SAFETY: these are the class's methods, which our reference keeps.
            let (const_method, id_number) = unsafe {
                let const_method = ptr::with_exposed_provenance::<usize>(method + self.const_method).read();
                (const_method, ptr::with_exposed_provenance::<u16>(const_method + self.id_number).read())
            };
            if let Some(&id) = ids.get(usize::from(id_number)) {
                let bytecode = const_method + self.const_method_size;
                addresses.insert(MethodId(id), MethodAddresses { method, bytecode });
            }
        }
        Some(addresses)
    }

    /// The text of the class's source map, if it has one and the JVM [has kept it](keep_source_maps).
    pub(super) fn source_map(&self, class: ClassRef) -> Option<String> {
        const PAGE: usize = 4096;
        const LONGEST: usize = 16 << 20;
        let [mut address] = sys::read_words(self.klass_of(class)?.checked_add(self.source_map?)?)?;
        let mut text = Vec::new();
        while address != 0 && text.len() < LONGEST {
            let piece = sys::read_bytes(address, PAGE - address % PAGE)?;
            let end = memchr::memchr(0, &piece);
            text.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            if end.is_some() {
                return Some(names::decode(&text));
            }
            address += piece.len();
        }
        None
    }

    fn klass_of(&self, class: ClassRef) -> Option<usize> {
        let [object] = sys::read_words(class.0)?;
        let klass_offset = sys::read_value::<u32>(self.klass_offset)? as usize;
        sys::read_words(object.checked_add(klass_offset)?).map(|[klass]| klass)
    }
}

/// Makes the JVM keep the source maps of the classes that it loads from now on. JVMTI grants that only to an agent on the
/// command line.
pub(super) fn keep_source_maps(jvm: &LoadedLibrary) {
    if let Some(flag) = flag_in(jvm, c"_ZN11JvmtiExport31_can_get_source_debug_extensionE") {
        flag.store(1, Relaxed);
    }
}

/// One of the JVM's `bool` variables, by its mangled name.
fn flag_in(jvm: &LoadedLibrary, name: &CStr) -> Option<&'static AtomicU8> {
    let address = jvm.symbol_in_file(name)?;
    // SAFETY: the variable is a `bool` of a library that stays loaded.
    Some(unsafe { AtomicU8::from_ptr(ptr::with_exposed_provenance_mut(address)) })
}

/// Reads words that follow their number. No class has more methods than fit in 16 bits.
fn read_array(address: usize) -> Option<Vec<usize>> {
    const WORD: usize = size_of::<usize>();
    let count = u16::try_from(sys::read_value::<u32>(address)?).ok()?;
    let bytes = sys::read_bytes(address + WORD, usize::from(count) * WORD)?;
    Some(bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect())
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
    let flag = flag_in(jvm, c"_ZN27JvmtiVTMSTransitionDisabler25_VTMS_notify_jvmti_eventsE");
    let flag_to_clear = flag.filter(|flag| flag.load(Relaxed) == 0);
    let environment = make_environment();
    if let Some(flag) = flag_to_clear {
        flag.store(0, Relaxed);
    }
    environment
}
