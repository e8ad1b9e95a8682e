//! The entries for inlined calls.

use std::collections::HashMap;

use gimli::constants::*;
use gimli::write::{Address, AttributeValue, Range, RangeList, Unit, UnitEntryId};

use super::file;
use crate::Inlines;
use crate::inlines::Callee;
use crate::input::elf_string;

/// The abstract entry of each function that is inlined anywhere in the unit.
pub(super) type Origins<'a> = HashMap<&'a Callee<'a>, UnitEntryId>;

/// Adds the calls of the function that has this entry, and lies at `code` from the start of the unit's code.
pub(super) fn add<'a>(
    unit: &mut Unit,
    origins: &mut Origins<'a>,
    inlines: &'a Inlines<'a>,
    function: UnitEntryId,
    code: std::ops::Range<u64>,
    unit_address: u64,
) {
    let mut entries = Vec::new();
    for (call, stretches) in inlines.calls.iter().zip(inlines.stretches(code.end - code.start)) {
        // A call without code has no callee with any.
        let Some(&(first, _)) = stretches.first() else {
            entries.push(function);
            continue;
        };
        let origin = *origins.entry(&call.callee).or_insert_with(|| add_origin(unit, &call.callee));
        let ranges = (stretches.iter())
            .map(|(begin, end)| Range::OffsetPair { begin: code.start + begin, end: code.start + end });
        let ranges = unit.ranges.add(RangeList(ranges.collect()));
        let call_file = file(&mut unit.line_program, &call.place.file);

        let id = unit.add(call.inside.map_or(function, |caller| entries[caller]), DW_TAG_inlined_subroutine);
        let entry = unit.get_mut(id);
        entry.set(DW_AT_abstract_origin, AttributeValue::UnitRef(origin));
        entry.set(DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        // Hotspot knows a call by this address.
        let entry_pc = Address::Constant(unit_address + code.start + first);
        entry.set(DW_AT_entry_pc, AttributeValue::Address(entry_pc));
        entry.set(DW_AT_call_file, AttributeValue::FileIndex(Some(call_file)));
        entry.set(DW_AT_call_line, AttributeValue::Udata(call.place.line.into()));
        if call.place.column != 0 {
            entry.set(DW_AT_call_column, AttributeValue::Udata(call.place.column.into()));
        }
        entries.push(id);
    }
}

fn add_origin(unit: &mut Unit, callee: &Callee<'_>) -> UnitEntryId {
    let decl_file = file(&mut unit.line_program, &callee.file);
    let id = unit.add(unit.root(), DW_TAG_subprogram);
    let entry = unit.get_mut(id);
    entry.set(DW_AT_name, AttributeValue::String(elf_string(&callee.name).to_vec()));
    // Without it, Hotspot puts the callers' names in front, as if they were namespaces.
    entry.set(DW_AT_linkage_name, AttributeValue::String(elf_string(&callee.name).to_vec()));
    entry.set(DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
    entry.set(DW_AT_decl_file, AttributeValue::FileIndex(Some(decl_file)));
    if callee.first_line != 0 {
        entry.set(DW_AT_decl_line, AttributeValue::Udata(callee.first_line.into()));
    }
    id
}
