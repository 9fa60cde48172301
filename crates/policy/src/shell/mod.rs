//! Shell lines. Each command in one is judged as an exec call, and what is not understood is held.

mod line;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod word;

use serde_json::{Value, json};

use self::line::{ShellCommand, ShellLine};
use crate::Code;
use crate::rule::Effect;
use crate::{Approvers, Call, Judgement, Kind, Layer, Objection, Policy, Requirement};

/// A tool's argument that holds a shell line.
#[derive(Debug)]
pub(crate) struct Shell {
    pub argument: String,
    unclear: Requirement,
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

    /// Adds what the policy says of each command in the line to the tool call's `judgement`.
    pub fn judge(&self, policy: &Policy, call: &Call, judgement: &mut Judgement) {
        let Some(line) = call.args.get(&self.argument).and_then(read) else {
            let reason =
                format!("Give the shell line as text, in the argument `{}`.", self.argument);
            return judgement.object(
                Objection::deny(Layer::Schema, Code::InvalidArguments, reason),
                judgement.observing,
            );
        };
        let mut understood = line.understood;
        for (position, argv) in line.commands.iter().enumerate() {
            let (name, args) =
                (argv.words.first().map_or("", String::as_str), json!({"command": argv.words}));
            let mut part = policy.judge(&Call { kind: Kind::Exec, name, args: &args, ..*call });
            for objection in part.denial.iter_mut().chain(&mut part.observed) {
                objection.reason =
                    format!("{}{}", locate(argv, position, line.commands.len()), objection.reason)
                        .into();
            }
            understood &=
                !depends_on_unknown_words(policy, argv, part.role.as_deref().unwrap_or_default());
            judgement.absorb(part);
        }
        if !understood {
            judgement.require(&self.unclear, judgement.observing);
        }
    }
}

/// Some hosts send an argv in place of a line.
fn read(value: &Value) -> Option<ShellLine> {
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

/// Whether a rule might refuse the command once its variables and patterns have their values.
fn depends_on_unknown_words(policy: &Policy, argv: &ShellCommand, role: &str) -> bool {
    let known = &argv.words[..argv.known];
    argv.known < argv.words.len()
        && policy.rules.all().iter().any(|rule| {
            !rule.observe && !matches!(rule.effect, Effect::Audit) && rule.may_cover(known, role)
        })
}

/// Says which part of the line is meant without quoting it, since a reason cannot be erased.
fn locate(argv: &ShellCommand, position: usize, count: usize) -> String {
    match argv.words.first().map(String::as_str) {
        Some(sign @ (line::READ | line::WRITE)) => {
            format!("A redirection is judged as the command `{sign} FILE`. ")
        }
        Some(line::ASSIGN) => {
            "Setting a variable is judged as the command `export NAME=VALUE`. ".into()
        }
        _ if count > 1 => format!("Part {} of {count} of this line is refused. ", position + 1),
        _ => String::new(),
    }
}
