//! Adds switches to a command's environment, keeping what the user has there.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use jitperf_runtimes::Variable;

use crate::Messages;

/// What is to change in a command's environment.
pub(super) struct Environment<'a> {
    /// The private directory for dumps.
    directory: &'a Path,
    /// By variable, the values that join the user's.
    additions: BTreeMap<&'static str, Addition>,
    /// By variable, the value that replaces the user's.
    replacements: BTreeMap<&'static str, String>,
}

struct Addition {
    values: Vec<String>,
    separator: &'static str,
    goes_first: bool,
}

impl<'a> Environment<'a> {
    pub(super) fn new(directory: &'a Path) -> Self {
        Self { directory, additions: BTreeMap::new(), replacements: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, variable: Variable, value: &str) {
        match variable {
            Variable::Prepend { name, separator } | Variable::Append { name, separator } => {
                let goes_first = matches!(variable, Variable::Prepend { .. });
                let addition = Addition { values: Vec::new(), separator, goes_first };
                self.additions.entry(name).or_insert(addition).values.push(value.to_owned());
            }
            Variable::Default(name) if env::var_os(name).is_some() => {}
            Variable::Replace(name) | Variable::Default(name) => {
                self.replacements.insert(name, value.to_owned());
            }
        }
    }

    /// Tells the user of every change.
    pub(super) fn describe(&self, messages: &mut Messages) {
        let directory = self.directory.to_string_lossy();
        let mut lines = vec![format!("JITPERF_DIR={directory}")];
        for (variable, addition) in &self.additions {
            let added = addition.values.join(addition.separator).replace(&*directory, "$JITPERF_DIR");
            lines.push(format!("{variable}+={added}"));
        }
        for (variable, value) in &self.replacements {
            lines.push(format!("{variable}={value}"));
        }
        messages
            .say(format_args!("switching runtimes on (--no-setup sets nothing):\n  {}", lines.join("\n  ")));
    }

    /// The command that runs a program and its arguments with these changes.
    pub(super) fn command(&self, arguments: &[OsString]) -> Command {
        let mut command = Command::new(&arguments[0]);
        command.args(&arguments[1..]).env("JITPERF_DIR", self.directory).envs(&self.replacements);
        for (variable, addition) in &self.additions {
            command.env(variable, addition.joined_to(env::var_os(variable).unwrap_or_default()));
        }
        command
    }
}

impl Addition {
    fn joined_to(&self, users: OsString) -> OsString {
        let ours = OsString::from(self.values.join(self.separator));
        if users.is_empty() {
            return ours;
        }
        let parts = if self.goes_first { [ours, users] } else { [users, ours] };
        parts.join(OsStr::new(self.separator))
    }
}
