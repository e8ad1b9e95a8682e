//! Adds switches to a command's environment, keeping what the user has there.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use jitperf_runtimes::Variable;

use crate::Messages;

/// The command line, and what is to be added to its environment.
pub(super) struct Changes<'a> {
    arguments: Vec<OsString>,
    directory: &'a Path,
    variables: BTreeMap<&'static str, Addition>,
    settings: BTreeMap<&'static str, String>,
}

struct Addition {
    values: Vec<String>,
    separator: &'static str,
    goes_first: bool,
}

impl<'a> Changes<'a> {
    pub(super) fn new(arguments: &[OsString], directory: &'a Path) -> Self {
        Self {
            arguments: arguments.to_vec(),
            directory,
            variables: BTreeMap::new(),
            settings: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, variable: Variable, value: &str) {
        match variable {
            Variable::Prepend { name, separator } | Variable::Append { name, separator } => {
                let goes_first = matches!(variable, Variable::Prepend { .. });
                let addition = Addition { values: Vec::new(), separator, goes_first };
                self.variables.entry(name).or_insert(addition).values.push(value.to_owned());
            }
            Variable::Default(name) if env::var_os(name).is_some() => {}
            Variable::Replace(name) | Variable::Default(name) => {
                self.settings.insert(name, value.to_owned());
            }
        }
    }

    pub(super) fn describe(&self, messages: &mut Messages) {
        let directory = self.directory.to_string_lossy();
        let mut lines = vec![format!("JITPERF_DIR={directory}")];
        for (variable, Addition { values, separator, .. }) in &self.variables {
            lines
                .push(format!("{variable}+={}", values.join(separator).replace(&*directory, "$JITPERF_DIR")));
        }
        lines.extend(self.settings.iter().map(|(variable, value)| format!("{variable}={value}")));
        messages
            .say(format_args!("switching runtimes on (--no-setup sets nothing):\n  {}", lines.join("\n  ")));
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.arguments[0]);
        command.args(&self.arguments[1..]).env("JITPERF_DIR", self.directory).envs(&self.settings);
        for (variable, Addition { values, separator, goes_first }) in &self.variables {
            let mut parts = vec![OsString::from(values.join(separator))];
            if let Some(users) = env::var_os(variable).filter(|value| !value.is_empty()) {
                if *goes_first {
                    parts.push(users);
                } else {
                    parts.insert(0, users);
                }
            }
            command.env(variable, parts.join(OsStr::new(separator)));
        }
        command
    }
}
