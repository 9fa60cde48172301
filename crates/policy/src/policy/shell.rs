//! Judging a shell line. Each command in it is an exec call, and what is not understood is held.

use serde_json::json;

use super::Policy;
use super::judgement::Judgement;
use crate::call::Call;
use crate::rules::rule::Effect;
use crate::shell::line::{self, ShellCommand};
use crate::shell::{Shell, read};
use crate::verdict::Objection;
use crate::{Code, Kind, Layer};

/// Adds what the policy says of each command in the line to the tool call's `judgement`.
pub(super) fn judge_shell(shell: &Shell, policy: &Policy, call: &Call, judgement: &mut Judgement) {
    let Some(line) = call.args.get(&shell.argument).and_then(read) else {
        let reason = format!("Give the shell line as text, in the argument `{}`.", shell.argument);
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
        judgement.require(&shell.unclear, judgement.observing);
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
