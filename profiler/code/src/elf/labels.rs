//! Finds the tables through which a function jumps to its own labels, as an interpreter's dispatch loop does.

use object::{Object, ObjectSection, RelocationTarget};

use super::Binary;
use crate::Module;

impl Binary {
    /// How many different addresses inside the function around `address` the binary's constants hold.
    pub fn labels_taken_around(&self, address: u64) -> usize {
        let Some((start, code)) = self.code_around(address) else { return 0 };
        let pointers = self.code_pointers.get_or_init(|| self.find_code_pointers());
        let up_to = |end: u64| pointers.partition_point(|&pointer| pointer < end);
        up_to(start + code.len() as u64).saturating_sub(up_to(start + 1))
    }

    /// In ascending order.
    fn find_code_pointers(&self) -> Vec<u64> {
        let Ok(file) = object::File::parse(&*self.contents) else { return Vec::new() };
        let mut pointers = Vec::new();
        // A pointer is the addend of a relocation, or stands in its place if relocations are packed or are not needed.
        for (_, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if relocation.target() == RelocationTarget::Absolute {
                pointers.push(relocation.addend() as u64);
            }
        }
        let is_fixed = file.kind() == object::ObjectKind::Executable;
        if let Some(section) = file.section_by_name(if is_fixed { ".rodata" } else { ".data.rel.ro" }) {
            let (words, _rest) = section.data().unwrap_or_default().as_chunks();
            pointers.extend(words.iter().map(|&word| u64::from_le_bytes(word)));
        }
        pointers.retain(|&pointer| !self.code_from(pointer).is_empty());
        pointers.sort_unstable();
        pointers.dedup();
        pointers
    }
}
