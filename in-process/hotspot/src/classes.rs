//! The names, superclasses and fields of Java classes. These are outside the heap, and never move.

use std::iter;

use jitperf_sampler::AddressSpace;

use crate::fields::FieldTable;
use crate::{ReadValues, Tables};

/// Longer names are cut.
const LONGEST_NAME: u16 = 512;
/// Bounds the search among a class's superclasses.
const MOST_ANCESTORS: usize = 64;
/// The JVM has fewer classes than this in its list of those that it needs itself.
const MOST_CORE_CLASSES: u64 = 256;

/// The address of a `Klass`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class(pub u64);

/// Where a `Klass` has its parts.
pub struct Classes {
    name: u64,
    superclass: u64,
    layout_helper: u64,
    state: u64,
    /// The value of the state once the static initialiser has run.
    initialised: u64,
    constant_pool: u64,
    /// The entries of a constant pool follow its header.
    pool_header_size: u64,
    symbol_length: u64,
    symbol_text: u64,
    field_table: FieldTable,
    /// The address of the list of the classes that the JVM needs itself.
    core_classes: Option<u64>,
    /// The address of the list of the symbols that the JVM needs itself.
    core_symbols: Option<u64>,
}

impl Classes {
    pub fn new(tables: &Tables) -> Option<Self> {
        Some(Self {
            name: tables.offset("Klass::_name")?,
            superclass: tables.offset("Klass::_super")?,
            layout_helper: tables.offset("Klass::_layout_helper")?,
            state: tables.offset("InstanceKlass::_init_state")?,
            initialised: tables.constant("InstanceKlass::fully_initialized")?,
            constant_pool: tables.offset("InstanceKlass::_constants")?,
            pool_header_size: tables.size_of("ConstantPool")?,
            symbol_length: tables.offset("Symbol::_length")?,
            symbol_text: tables.offset("Symbol::_body")?,
            field_table: FieldTable::new(tables)?,
            core_classes: tables
                .address("vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]"),
            core_symbols: tables.address("Symbol::_vm_symbols[0]"),
        })
    }

    /// The name in the JVM's own form, such as `java/lang/Object` or `[B`.
    pub fn name(&self, space: &AddressSpace, class: Class) -> Option<String> {
        self.symbol(space, space.pointer(class.0, self.name)?)
    }

    /// The class itself or that superclass which has this name.
    pub fn ancestor_named(&self, space: &AddressSpace, class: Class, name: &str) -> Option<Class> {
        let ancestors =
            iter::successors(Some(class), |class| space.pointer(class.0, self.superclass).map(Class));
        ancestors.take(MOST_ANCESTORS).find(|&class| self.name(space, class).as_deref() == Some(name))
    }

    /// One of the classes that the JVM loads for itself as it starts. JDK 17 and later list those.
    pub fn core_class(&self, space: &AddressSpace, name: &str) -> Option<Class> {
        let list = self.core_classes?;
        let mut classes =
            (0..MOST_CORE_CLASSES).filter_map(|index| space.pointer(list, index * 8).map(Class));
        classes.find(|&class| self.name(space, class).as_deref() == Some(name))
    }

    /// Whether the program has used the class, so that its static initialiser has run.
    pub fn is_initialised(&self, space: &AddressSpace, class: Class) -> bool {
        space.bytes(class.0, self.state).is_some_and(|[state]| u64::from(state) == self.initialised)
    }

    /// The size of an instance in bytes, without any part of variable size.
    pub fn instance_size(&self, space: &AddressSpace, class: Class) -> Option<u64> {
        // The lowest bits are flags.
        Some(u64::from(space.int(class.0, self.layout_helper)? & !7))
    }

    /// The offset of a field that the class itself declares.
    pub fn field_offset(&self, space: &AddressSpace, class: Class, name: &str) -> Option<u64> {
        let pool = space.pointer(class.0, self.constant_pool)?;
        for field in self.field_table.read(space, class)? {
            let offset_of_name = u64::from(field.name_index) * 8;
            let symbol = if field.is_injected {
                space.pointer(self.core_symbols?, offset_of_name)?
            } else {
                space.pointer(pool, self.pool_header_size + offset_of_name)?
            };
            if self.symbol(space, symbol)? == name {
                return Some(field.offset.into());
            }
        }
        None
    }

    fn symbol(&self, space: &AddressSpace, symbol: u64) -> Option<String> {
        let length = space.short(symbol, self.symbol_length)?.min(LONGEST_NAME);
        let mut text = vec![0; length.into()];
        space.read([(symbol.checked_add(self.symbol_text)?, &mut text[..])])?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
