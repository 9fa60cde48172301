//! Shell lines: which commands a line runs, and whether that can be known beforehand.

pub(crate) mod line;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod word;

use serde_json::Value;

use self::line::{ShellCommand, ShellLine};
use crate::verdict::{Approvers, Requirement};

/// A tool's argument that holds a shell line.
#[derive(Debug)]
pub(crate) struct Shell {
    pub argument: String,
    /// What holds a line that is not understood.
    pub unclear: Requirement,
}

impl Shell {
    pub fn new(argument: &str, approvers: Approvers) -> Self {
        let reason = "Part of this shell line cannot be judged before it runs, so a person must approve it. \
            Plain commands with literal arguments need no such approval.";
        Self {
            argument: argument.to_owned(),
            unclear: Requirement { rule: None, reason: reason.into(), approvers },
        }
    }

    /// The words of each command in a call's line, and whether those are all that it runs.
    pub fn commands(&self, args: &Value) -> Option<(Vec<Vec<String>>, bool)> {
        let ShellLine { commands, understood } = read(args.get(&self.argument)?)?;
        Some((commands.into_iter().map(|argv| argv.words).collect(), understood))
    }
}

/// Some hosts send an argv in place of a line.
pub(crate) fn read(value: &Value) -> Option<ShellLine> {
    match value {
        Value::String(text) => Some(ShellLine::parse(text)),
        Value::Array(words) if !words.is_empty() => {
            let words: Vec<_> =
                words.iter().map(|word| word.as_str().map(str::to_owned)).collect::<Option<_>>()?;
            Some(ShellLine {
                commands: vec![ShellCommand { known: words.len(), words }],
                understood: true,
            })
        }
        _ => None,
    }
}
