//! The offsets that differ between CRuby's versions. No installed header has them: they follow from `vm_core.h`.

pub(crate) struct Layout {
    /// The size of an `rb_control_frame_t`.
    pub(crate) frame_size: u8,
    /// In `rb_thread_t`, the running execution context.
    pub(crate) thread_context: u64,
    /// In `rb_execution_context_t`, the top of the native stack.
    pub(crate) stack_start: u64,
    /// In `rb_iseq_constant_body`.
    pub(crate) insns_info: u64,
    /// Whether an instruction sequence's first line is a Ruby integer, and not a C `int`.
    pub(crate) has_tagged_first_line: bool,
    /// Whether a short string has its length among its flags.
    pub(crate) has_length_in_flags: bool,
}

const RUBY_3_1: Layout = Layout {
    frame_size: 64,
    thread_context: 40,
    stack_start: 144,
    insns_info: 120,
    has_tagged_first_line: true,
    has_length_in_flags: true,
};
const RUBY_3_2: Layout = Layout {
    frame_size: 64,
    thread_context: 48,
    stack_start: 152,
    insns_info: 112,
    has_tagged_first_line: false,
    has_length_in_flags: false,
};
const RUBY_3_3: Layout = Layout { frame_size: 56, ..RUBY_3_2 };
const RUBY_3_4: Layout = Layout { stack_start: 144, ..RUBY_3_3 };
const RUBY_4_0: Layout = Layout { stack_start: 176, ..RUBY_3_4 };

pub(crate) fn of(version: [u32; 3]) -> Option<&'static Layout> {
    match version {
        [3, 1, _] => Some(&RUBY_3_1),
        [3, 2, _] => Some(&RUBY_3_2),
        [3, 3, _] => Some(&RUBY_3_3),
        [3, 4, _] => Some(&RUBY_3_4),
        [4, 0, _] => Some(&RUBY_4_0),
        _ => None,
    }
}
