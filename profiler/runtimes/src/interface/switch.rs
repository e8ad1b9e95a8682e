//! Environment variables that make a runtime describe its code.

/// One change to the environment of a recorded command.
pub struct Switch {
    /// The change is made only if all of these hold.
    pub when: &'static [Condition],
    /// The variable, and what becomes of the value that the user has there.
    pub variable: Variable,
    /// `{shim}` stands for the path of the preload library, and `{helpers}` for a folder that is removed afterwards.
    pub value: &'static str,
}

/// Something that is true of a recording.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    /// The command gets the preload library.
    Preloaded,
    /// The user has asked for frames in place of inlined functions.
    NoInlining,
    /// No recording is kept, and dumps are read as they grow.
    Live,
    /// The user has set none of these variables.
    Without(&'static [&'static str]),
}

/// Where the value of a switch goes.
#[derive(Clone, Copy)]
pub enum Variable {
    /// Before the user's value. Later options win, so the user's still do.
    Prepend {
        /// The variable's name.
        name: &'static str,
        /// What stands between two values.
        separator: &'static str,
    },
    /// After the user's value.
    Append {
        /// The variable's name.
        name: &'static str,
        /// What stands between two values.
        separator: &'static str,
    },
    /// In place of the user's value.
    Replace(&'static str),
    /// Only if the user has not set the variable.
    Default(&'static str),
}
