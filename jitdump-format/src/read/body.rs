//! Parses one record. Its fields must account for its size, which is how damage is noticed.

use super::{DebugInfo, Entry, Record};
use crate::inlines::COUNTS_SIZE;
use crate::record::*;
use crate::{Endian, InlineInfo, mark};

/// Producers that pad their records do so to 8 or 16 bytes.
const MAX_PADDING: usize = 15;

#[inline(always)]
pub(super) fn parse(file: &[u8], endian: Endian, offset: usize) -> Option<Entry<'_>> {
    let rest = file.get(offset..)?;
    let size = endian.u32_at(rest, 4)?;
    let bytes = rest.get(..size as usize)?;
    let timestamp = endian.u64_at(bytes, 8)?;
    let record = match endian.u32_at(bytes, 0)? {
        LOAD => match load(bytes, endian)? {
            load if load.name == mark::SHADOW_NAME => Record::Shadow(load),
            load => Record::Load(load),
        },
        MOVE => Record::Move(moved(bytes, endian)?),
        DEBUG_INFO => match mark::parse(bytes, endian) {
            Some(mark) => mark,
            None => Record::DebugInfo(DebugInfo::parse(bytes, endian)?),
        },
        DEBUG_INFO_2 if bytes.len() >= PREFIX_SIZE + COUNTS_SIZE => {
            let body = &bytes[PREFIX_SIZE..];
            Record::InlineInfo(InlineInfo { code_addr: endian.u64_at(body, 0)?, body, endian })
        }
        UNWINDING_INFO => Record::UnwindingInfo(unwinding_info(bytes, endian)?),
        CLOSE if bytes.len() == PREFIX_SIZE => Record::Close,
        CLOSE => return None,
        id => Record::Unknown { id, body: &bytes[PREFIX_SIZE..] },
    };
    Some(Entry { offset: offset as u64, size, timestamp, record })
}

#[inline(always)]
fn load(bytes: &[u8], endian: Endian) -> Option<Load<'_>> {
    let code_size = usize::try_from(endian.u64_at(bytes, 40)?).ok()?;
    let rest = bytes.get(LOAD_FIXED_SIZE..)?;
    let (name_and_padding, code_at_end) = rest.split_at(rest.len().checked_sub(code_size)?);
    let name_len = memchr::memchr(0, name_and_padding)?;
    let gap = &name_and_padding[name_len + 1..];
    let is_zero = |padding: &[u8]| padding.iter().all(|&byte| byte == 0);
    let (code_after_name, tail) = rest[name_len + 1..].split_at(code_size);
    // A gap is padding before the code, the rest of a name with a NUL inside, or padding after the code.
    let code = if gap.len() <= MAX_PADDING && !is_zero(gap) && is_zero(tail) {
        code_after_name
    } else if gap.last().is_none_or(|&byte| byte == 0) {
        code_at_end
    } else if gap.len() <= MAX_PADDING {
        code_after_name
    } else {
        return None;
    };
    Some(Load {
        pid: endian.u32_at(bytes, 16)?,
        tid: endian.u32_at(bytes, 20)?,
        vma: endian.u64_at(bytes, 24)?,
        code_addr: endian.u64_at(bytes, 32)?,
        code_index: endian.u64_at(bytes, 48)?,
        name: &rest[..name_len],
        code,
    })
}

fn moved(bytes: &[u8], endian: Endian) -> Option<Move> {
    if bytes.len() > Move::SIZE + MAX_PADDING {
        return None;
    }
    Some(Move {
        pid: endian.u32_at(bytes, 16)?,
        tid: endian.u32_at(bytes, 20)?,
        vma: endian.u64_at(bytes, 24)?,
        old_code_addr: endian.u64_at(bytes, 32)?,
        new_code_addr: endian.u64_at(bytes, 40)?,
        code_size: endian.u64_at(bytes, 48)?,
        code_index: endian.u64_at(bytes, 56)?,
    })
}

#[inline(always)]
fn unwinding_info(bytes: &[u8], endian: Endian) -> Option<UnwindingInfo<'_>> {
    let size = usize::try_from(endian.u64_at(bytes, 16)?).ok()?;
    let header_size = usize::try_from(endian.u64_at(bytes, 24)?).ok()?;
    let (data, padding) = bytes.get(UNWINDING_INFO_FIXED_SIZE..)?.split_at_checked(size)?;
    let frame_size = size.checked_sub(header_size)?;
    if padding.len() > MAX_PADDING {
        return None;
    }
    // `.eh_frame` starts with a CIE, whose id is 0; `.eh_frame_hdr` starts with its version, 1.
    let starts_with_cie = |section: &[u8]| endian.u32_at(section, 4) == Some(0);
    let header_first =
        data.first() == Some(&1) && !starts_with_cie(data) && starts_with_cie(&data[header_size..]);
    let (eh_frame, eh_frame_hdr) =
        if header_first { (&data[header_size..], &data[..header_size]) } else { data.split_at(frame_size) };
    Some(UnwindingInfo { mapped_size: endian.u64_at(bytes, 32)?, eh_frame, eh_frame_hdr })
}
