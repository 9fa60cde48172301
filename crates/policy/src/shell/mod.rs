//! Shell lines: which commands a line runs, what each does, and whether that can be known beforehand.
//!
//! `syntax` parses a line, and `line` follows it to list its commands. `options` reads a command's
//! arguments, and `programs` knows what particular programs run, print and touch.
//!
//! A verdict must rest on the line as Bash will read it. `tree-sitter-bash` is made for editors, so it guesses
//! at what it cannot parse. Our parser does not guess, and a test compares it with Bash.

mod command;
mod line;
mod options;
mod path;
mod programs;
mod shape;
mod syntax;
#[cfg(test)]
#[cfg(unix)]
mod tests;

use doorward_value::Value;

pub(crate) use self::command::ShellCommand;
pub(crate) use self::line::{ASSIGN, READ, ShellLine, Unclear, WRITE};
pub(crate) use self::options::Arguments;
pub(crate) use self::programs::hazards::Hazard;
pub(crate) use self::programs::patch::patched_files;
pub use self::programs::sensitive::{sample_files, secret_files};
pub(crate) use self::programs::wrappers::is_wrapper;
pub(crate) use self::shape::{Certainty, Word};
use crate::call::Call;

/// The argument in which some hosts say where a line starts.
pub(crate) const WORKDIR: &str = "workdir";

/// The line in the call's `argument`. Some hosts send an argv in its place.
pub(crate) fn read(call: &Call, argument: &str) -> Option<ShellLine> {
    let (project, folder) = (project(call), call.args.get(WORKDIR).and_then(Value::as_str));
    match call.args.get(argument)? {
        Value::String(text) => Some(ShellLine::parse(text, project, folder)),
        Value::Array(words) if !words.is_empty() => {
            let argv: Vec<_> = words.iter().map(Value::as_str).collect::<Option<_>>()?;
            Some(ShellLine::of_argv(&argv, project, folder))
        }
        _ => None,
    }
}

pub(crate) fn project<'a>(call: &Call<'a>) -> Option<&'a str> {
    call.run.context.get("project")?.as_str()
}
