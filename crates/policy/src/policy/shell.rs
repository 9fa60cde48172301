//! Judging commands: those of a shell line, those that they run in turn, and a tool's use of files.
//! What is not understood is held.

use doorward_value::json;

use super::Policy;
use super::judgement::Judgement;
use crate::call::Call;
use crate::cel::Facts;
use crate::rules::role::Agent;
use crate::rules::rule::{Effect, Rule};
use crate::rules::tool::{NamedFiles, Tool};
use crate::shell::{self, ShellCommand, ShellLine, Unclear};
use crate::verdict::{Approvers, Objection, Requirement};
use crate::{Code, Kind, Layer};

const MAX_PATCHED_FILES: usize = 500;

/// Adds what the policy says of commands to the judgement on the call that has them.
pub(super) struct CommandJudge<'a> {
    pub policy: &'a Policy,
    pub agent: &'a Agent,
    pub call: &'a Call<'a>,
    pub judgement: &'a mut Judgement,
}

impl CommandJudge<'_> {
    pub fn tool(&mut self, tool: &Tool) {
        for (argument, names) in &tool.files {
            let Some(value) = self.call.args.get(argument).filter(|it| !it.is_null()) else {
                continue;
            };
            let Some(text) = value.as_str() else {
                return self.refuse(format!("Give the argument `{argument}` as text."));
            };
            let (files, folder) = match names {
                NamedFiles::Read | NamedFiles::Written => (vec![text], None),
                NamedFiles::Patched => (
                    shell::patched_files(text).take(MAX_PATCHED_FILES + 1).collect(),
                    self.call.args.get(shell::WORKDIR).and_then(|it| it.as_str()),
                ),
            };
            if files.len() > MAX_PATCHED_FILES {
                return self
                    .refuse(format!("Change at most {MAX_PATCHED_FILES} files in a patch."));
            }
            let place = || match names {
                NamedFiles::Patched => "A file in the patch".to_owned(),
                _ => format!("The file in `{argument}`"),
            };
            for file in files {
                let (writes, project) = (*names != NamedFiles::Read, shell::project(self.call));
                let command = ShellCommand::on_file(writes, file, project, folder);
                self.command(&command, None, &place, &tool.approvers);
            }
        }
        let Some(argument) = &tool.shell else { return };
        match shell::read(self.call, argument) {
            Some(line) => self.line(&line, None, &tool.approvers),
            None => {
                self.refuse(format!("Give the shell line as text, in the argument `{argument}`."))
            }
        }
    }

    /// An exec call, whose own grant has been checked.
    pub fn exec(&mut self) {
        let line = shell::read(self.call, "command").unwrap_or_default();
        self.line(&line, Some(self.call), &Approvers::default());
    }

    /// `own` is the call that the first command is, if it is one.
    fn line(&mut self, line: &ShellLine, own: Option<&Call>, approvers: &Approvers) {
        for (position, command) in line.commands.iter().enumerate() {
            let own = own.filter(|_| position == 0);
            self.command(command, own, &|| locate(line, position), approvers);
        }
        // A grant covers whatever its program runs, so only a rule makes that matter.
        let matters = |unclear: &Unclear| {
            unclear.within.is_none()
                || self.stoppers().any(|it| it.is_about_commands(&self.agent.role))
        };
        if let Some(Unclear { why, within }) = line.unclear.filter(matters) {
            let place = within.map_or("This shell line".into(), |at| locate(line, at));
            self.hold(&place, why, approvers);
        }
    }

    fn command(
        &mut self,
        command: &ShellCommand,
        own: Option<&Call>,
        place: &dyn Fn() -> String,
        approvers: &Approvers,
    ) {
        let (name, args) = (&command.words[0].text, json!({"command": command.texts()}));
        let made = Call { kind: Kind::Exec, name, args: &args, ..*self.call };
        let (facts, _) = self.policy.facts(own.unwrap_or(&made), self.agent);
        let facts = Facts { command: Some(command), ..facts };
        let mut part = Judgement { observing: self.agent.observe, ..Judgement::default() };
        let granted = match (&command.written, own) {
            (Some(written), None) => {
                self.agent.grants.check(&made, facts.name, None).or_else(|_| {
                    let args = &json!({"command": written});
                    self.agent.grants.check(&Call { args, ..made }, facts.name, None)
                })
            }
            _ => Ok(()),
        };
        if !part.stops_at(granted) {
            self.policy.ask_rules(&facts, &mut part);
        }
        part.sort_by(command);
        let is_unsure = command.take_unsure() || command.has_unknown_words();
        let undecided =
            is_unsure.then(|| self.stoppers().find(|it| it.may_apply(&facts))).flatten();
        let undecided = undecided.map(|rule| {
            format!("whether the rule `{}` covers it depends on what is not known yet", rule.name)
        });
        if own.is_none() {
            let objections =
                part.denial.iter_mut().chain(&mut part.observed).map(|it| &mut it.reason);
            for reason in objections.chain(part.approvals.iter_mut().map(|it| &mut it.reason)) {
                *reason = format!("{}: {reason}", place()).into();
            }
        }
        part.read_history = facts.read_history.get();
        self.judgement.absorb(part);
        if let Some(why) = undecided {
            self.hold(&place(), &why, approvers);
        }
    }

    /// The rules that can stop a call.
    fn stoppers(&self) -> impl Iterator<Item = &Rule> {
        let rules = self.policy.rules.all().iter().map(|rule| &**rule);
        rules.filter(|rule| !rule.observe && !matches!(rule.effect, Effect::Audit))
    }

    fn hold(&mut self, place: &str, why: &str, approvers: &Approvers) {
        let reason = format!(
            "{place} cannot be judged before it runs, since {why}. A person must approve it. \
             Plain commands with literal arguments need no such approval."
        );
        // What is not understood is of no sort that could be allowed again.
        let approvers = Approvers { for_run: false, ..approvers.clone() };
        let requirement = Requirement { rule: None, reason: reason.into(), approvers };
        let mut part = Judgement::default();
        part.require(&requirement, self.agent.observe);
        self.judgement.absorb(part);
    }

    fn refuse(&mut self, reason: String) {
        let objection = Objection::deny(Layer::Schema, Code::InvalidArguments, reason);
        self.judgement.object(objection, self.agent.observe);
    }
}

/// Says which part of the line is meant. It quotes only well-known words, since a reason cannot be erased.
fn locate(line: &ShellLine, position: usize) -> String {
    let Some(command) = line.commands.get(position) else { return "This shell line".into() };
    let count =
        |commands: &[ShellCommand]| commands.iter().filter(|it| it.written.is_some()).count();
    let part = match count(&line.commands) {
        1 => "This command".to_owned(),
        all => format!("Part {} of {all} of this line", count(&line.commands[..=position])),
    };
    let runs = if command.written.is_some() { "" } else { "which runs " };
    match (command.program(), command.well_known_name()) {
        (sign @ (shell::READ | shell::WRITE), _) => {
            format!("{part} (a redirection, judged as the command `{sign} FILE`)")
        }
        (shell::ASSIGN, _) => {
            format!("{part} (a variable, judged as the command `export NAME=VALUE`)")
        }
        (_, Some(name)) => format!("{part} ({runs}`{name}`)"),
        (_, None) if runs.is_empty() => part,
        (_, None) => format!("{part} (which runs another)"),
    }
}
