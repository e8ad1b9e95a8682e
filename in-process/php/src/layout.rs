//! The offsets that differ between PHP's versions. They are those of the headers that each version installs.

pub(crate) struct Layout {
    /// In `zend_executor_globals`.
    pub(crate) current_execute_data: usize,
    /// In `zend_op_array`. The first counts the instructions.
    pub(crate) last: u64,
    pub(crate) opcodes: u64,
    pub(crate) filename: u64,
    pub(crate) line_start: u64,
    /// In `zend_generator`.
    pub(crate) execute_fake: u64,
}

const PHP_8_0: Layout = Layout {
    current_execute_data: 488,
    last: 68,
    opcodes: 72,
    filename: 144,
    line_start: 152,
    execute_fake: 192,
};
const PHP_8_1: Layout = Layout { execute_fake: 184, ..PHP_8_0 };
const PHP_8_2: Layout = Layout { last: 80, opcodes: 88, filename: 152, line_start: 160, ..PHP_8_1 };
const PHP_8_3: Layout = Layout { last: 76, opcodes: 80, filename: 144, line_start: 152, ..PHP_8_1 };
const PHP_8_4: Layout = Layout { last: 96, opcodes: 104, filename: 168, line_start: 176, ..PHP_8_1 };
const PHP_8_5: Layout = Layout { current_execute_data: 512, ..PHP_8_4 };

pub(crate) fn of(version: [u32; 3]) -> Option<&'static Layout> {
    let [8, minor, _] = version else { return None };
    [&PHP_8_0, &PHP_8_1, &PHP_8_2, &PHP_8_3, &PHP_8_4, &PHP_8_5].get(minor as usize).copied()
}
