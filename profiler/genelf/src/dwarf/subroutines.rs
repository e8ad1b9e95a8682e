//! The entries for inlined calls.

use std::collections::HashMap;

use gimli::constants::*;
use gimli::write::{Address, AttributeValue, Unit, UnitEntryId};

use super::{add_file, range_list};
use crate::ElfFunction;
use crate::inlines::Callee;
use crate::input::elf_string;

/// The abstract entry of each function that is inlined anywhere in the unit.
pub(super) type Origins<'a> = HashMap<&'a Callee<'a>, UnitEntryId>;

/// Adds the inlined calls of `function` below its entry. The unit's code starts at `unit_address`.
pub(super) fn add<'a>(
    unit: &mut Unit,
    origins: &mut Origins<'a>,
    function: &ElfFunction<'a>,
    function_entry: UnitEntryId,
    unit_address: u64,
) {
    let Some(inlines) = function.inlines else { return };
    // This has an entry for each call so far, in the order of `inlines.calls`.
    let mut entries = Vec::new();
    for (call, code) in inlines.calls.iter().zip(inlines.code_of_calls(function.size)) {
        // A call without code gets no entry. The calls inside it have no code either, so the stand-in is never used.
        let Some(first) = code.first() else {
            entries.push(function_entry);
            continue;
        };
        let origin = *origins.entry(&call.callee).or_insert_with(|| add_origin(unit, &call.callee));
        let ranges = unit.ranges.add(range_list(unit_address, function.offset, &code));
        let call_file = add_file(&mut unit.line_program, &call.position.file);

        let parent = call.inside.map_or(function_entry, |caller| entries[caller]);
        let id = unit.add(parent, DW_TAG_inlined_subroutine);
        let entry = unit.get_mut(id);
        entry.set(DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        entry.set(DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        // Hotspot knows a call by this address.
        let entry_pc = Address::Constant(unit_address + function.offset + first.start);
        entry.set(DW_AT_entry_pc, AttributeValue::Address(entry_pc));
        entry.set(DW_AT_call_file, AttributeValue::FileIndex(Some(call_file)));
        entry.set(DW_AT_call_line, AttributeValue::Udata(call.position.line.into()));
        if call.position.column != 0 {
            entry.set(DW_AT_call_column, AttributeValue::Udata(call.position.column.into()));
        }
        entries.push(id);
    }
}

fn add_origin(unit: &mut Unit, callee: &Callee<'_>) -> UnitEntryId {
    let decl_file = add_file(&mut unit.line_program, &callee.file);
    let id = unit.add(unit.root(), DW_TAG_subprogram);
    let entry = unit.get_mut(id);
    entry.set(DW_AT_name, AttributeValue::String(elf_string(&callee.name).to_vec()));
    // Without a linkage name, Hotspot puts the callers' names in front, as if they were namespaces.
    entry.set(DW_AT_linkage_name, AttributeValue::String(elf_string(&callee.name).to_vec()));
    entry.set(DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
    entry.set(DW_AT_decl_file, AttributeValue::FileIndex(Some(decl_file)));
    if callee.first_line != 0 {
        entry.set(DW_AT_decl_line, AttributeValue::Udata(callee.first_line.into()));
    }
    id
}
