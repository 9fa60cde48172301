//! Provenance: how a call and its result change what a run has read, and which values it trusts.

use std::borrow::Cow;

use chrono::DateTime;
use doorward_value::{Value, json};

use super::Policy;
use super::judgement::Judgement;
use crate::call::history::{History, Vouched};
use crate::call::{Call, Person};
use crate::cel::{Expression, Facts};
use crate::data::name::Name;
use crate::guard::{self, records};
use crate::rules::tool::{Returns, Tool};
use crate::verdict::{Approvers, Requirement};
use crate::{Kind, RunFacts, ToolEffect, http, model};

/// The rule that the guard's holds name.
const GUARD: &str = "guard";

impl Call<'_> {
    /// Whether a model is asked to use its provider's tools, which read from outside the gate.
    pub fn uses_provider_tools(&self) -> bool {
        self.kind == Kind::Model && !model::provider_tools(self.args).is_empty()
    }
}

impl History {
    /// As [`Policy::history_after`], for a call to `model` that [uses its provider's tools](Call::uses_provider_tools).
    pub fn after_provider_tools(&self, model: &str) -> Option<Self> {
        self.after_call(model, true, &[])
    }
}

impl Judgement {
    pub(super) fn ask_guard(
        &mut self,
        facts: &Facts,
        tool: Option<&Tool>,
        said: Option<ToolEffect>,
    ) {
        // Shell lines and edits are judged as commands, where what they touch is known.
        let has_commands = tool.is_some_and(|it| it.command_arguments().next().is_some());
        let effect = match tool.and_then(|it| it.effect) {
            None if has_commands => return,
            declared => declared.or(said).unwrap_or(ToolEffect::Write),
        };
        self.is_guarded = effect != ToolEffect::Read;
        if self.is_guarded
            && !facts.history().sources().is_empty()
            && let Some(reason) = guard::objection(facts.call, facts.name.bare, effect)
        {
            // The person could have named the target, so their word is enough.
            let usual = Approvers { or_person: true, for_run: true, ..Approvers::default() };
            let given =
                tool.map(|it| it.approvers.clone()).filter(|it| *it != Approvers::default());
            let (rule, approvers) = (Some(GUARD.into()), given.unwrap_or(usual));
            self.require(&Requirement { rule, reason: reason.into(), approvers }, self.observing);
        }
    }
}

impl Policy {
    pub(super) fn has_guard(&self) -> bool {
        self.agents().any(|agent| agent.guard)
    }

    /// Whether [`Self::vouched`] needs the history for the result of such a call.
    pub fn lends_ids(&self, kind: Kind, name: &str) -> bool {
        kind == Kind::Tool && records::lends_ids(Name::versioned(name).bare) && self.has_guard()
    }

    /// The history once a call is allowed, or `None` if that changes nothing. The run counts as
    /// having read the result from then on, whether or not one is ever reported.
    pub fn history_after(&self, history: &History, kind: Kind, name: &str) -> Option<History> {
        let returns = self.returns(kind, name);
        // A model's answer, like a child's, is made of what the tree has read by other calls.
        let untrusted =
            !matches!(kind, Kind::Model | Kind::Spawn) && !returns.is_some_and(|it| it.trusted);
        history.after_call(name, untrusted, returns.map_or(&[], |it| &it.labels))
    }

    /// As [`Self::history_after`], for a tool that the host asks its person about. Nobody hears of a
    /// no, so the run counts as having read the result, but not yet as having called the tool.
    pub fn history_after_question(&self, history: &History, tool: &str) -> Option<History> {
        history.after_question(tool, self.history_after(history, Kind::Tool, tool)?)
    }

    /// The history of a run that has called these tools, for a dry run.
    pub fn history_of(&self, tools: &[String]) -> History {
        tools.iter().fold(History::default(), |history, tool| {
            self.history_after(&history, Kind::Tool, tool).unwrap_or(history)
        })
    }

    /// The values that a tool or a host vouches for in its `output`, and the ids that it lends.
    pub fn vouched(
        &self,
        kind: Kind,
        tool: &str,
        agent: &str,
        person: &Person,
        (run, history): (&RunFacts, &History),
        output: &Value,
    ) -> Vec<Vouched> {
        let mut values = self.vouched_by_expressions(kind, tool, agent, person, run, output);
        if self.lends_ids(kind, tool) {
            values.extend(records::lent(
                Name::versioned(tool).bare,
                run,
                history,
                &content(output),
            ));
        }
        values
    }

    /// An expression that fails vouches for nothing.
    fn vouched_by_expressions(
        &self,
        kind: Kind,
        tool: &str,
        agent: &str,
        person: &Person,
        run: &RunFacts,
        output: &Value,
    ) -> Vec<Vouched> {
        let Some(returns) = self.returns(kind, tool).filter(|it| !it.vouches.is_empty()) else {
            return Vec::new();
        };
        if kind == Kind::Http && output["status"].as_u64() >= Some(300) {
            return Vec::new();
        }
        let (history, output) = (&History::default(), &*content(output));
        // A policy has no clock, and what is vouched for must be the same in a replay.
        let call = &Call {
            kind: Kind::Tool,
            name: tool,
            args: &Value::Null,
            agent,
            person,
            run,
            history,
            now: DateTime::UNIX_EPOCH,
        };
        let role = self.agent(agent).map_or("", |agent| &agent.role);
        let facts = Facts {
            call,
            name: Name::versioned(tool),
            role,
            team: self.team_name(),
            risk: "",
            command: None,
            read_history: false.into(),
        };
        let values = |(kind, expression): &(String, Expression)| {
            let texts = expression.texts(&facts, output).unwrap_or_default();
            texts.iter().map(|text| Vouched::new(run, kind, text)).collect::<Vec<_>>()
        };
        returns.vouches.iter().flat_map(values).collect()
    }

    pub(super) fn returns(&self, kind: Kind, name: &str) -> Option<&Returns> {
        match kind {
            Kind::Tool => self.tools.get(Name::versioned(name).bare).map(|tool| &tool.returns),
            Kind::Http => self.host(http::host_of(name)).map(|host| &*host.returns),
            _ => None,
        }
    }
}

/// What an MCP tool's result holds: its structured content, or its only text, as JSON if it is that.
/// Any other output is itself.
fn content(output: &Value) -> Cow<'_, Value> {
    match (output["content"].as_array().map(Vec::as_slice), &output["structuredContent"]) {
        (Some(_), structured) if !structured.is_null() => Cow::Borrowed(structured),
        (Some([part]), _) if part["type"] == "text" => {
            let parsed = part["text"].as_str().and_then(|text| json::parse(text.as_bytes()).ok());
            parsed.map_or(Cow::Borrowed(&part["text"]), Cow::Owned)
        }
        _ => Cow::Borrowed(output),
    }
}
