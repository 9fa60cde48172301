//! The examples that a policy carries under `tests`.

use chrono::{DateTime, Utc};
use doorward_value::Value;
use serde::Serialize;

use super::Policy;
use super::judgement::DryRun;
use crate::call::history::Vouched;
use crate::call::{Call, Person};
use crate::file::{self, WrittenTest};
use crate::rules::definitions::Definitions;
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;
use crate::{Kind, Layer, RunFacts, Verdict, http};

/// How one of the policy's own tests went.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct TestResult {
    pub file: String,
    pub line: usize,
    pub description: String,
    pub passed: bool,
    /// What the verdict was and, after a failure, what was expected.
    pub detail: String,
}

impl Policy {
    /// Tries each test as a dry run, on its own.
    pub fn run_tests(&self, now: DateTime<Utc>) -> Vec<TestResult> {
        self.tests.iter().map(|test| test.run(self, now)).collect()
    }
}

#[derive(Debug)]
pub(crate) struct PolicyTest {
    file: String,
    line: usize,
    kind: Kind,
    name: String,
    written: WrittenTest,
}

impl PolicyTest {
    pub fn compile(
        written: &WrittenTest,
        spot: Spot,
        defined: &Definitions,
    ) -> Result<Self, Mistake> {
        // A misspelt agent is always denied, so its test would pass without testing anything.
        if written.layer != Some(Layer::Identity)
            && written.code.as_deref() != Some("agent_not_found")
        {
            defined.check_agent(&written.agent, spot.at("agent"))?;
        }
        let program = file::filled(&written.exec, spot, "exec")?.and_then(<[_]>::first);
        let targets = [
            (Kind::Tool, written.tool.as_ref()),
            (Kind::Model, written.model.as_ref()),
            (Kind::Exec, program),
            (Kind::Http, written.http.as_ref()),
            (Kind::Spawn, written.spawn.as_ref()),
        ];
        let mut given = targets.into_iter().filter_map(|(kind, name)| Some((kind, name?.clone())));
        let (Some((kind, name)), None) = (given.next(), given.next()) else {
            return Err(spot.mistake(
                "a test takes exactly one of `tool`, `model`, `exec`, `http` and `spawn`",
            ));
        };
        let name = if kind == Kind::Spawn { defined.full_name(&name) } else { name };
        if kind == Kind::Http {
            http::typed_request(&name, &written.args)
                .map_err(|why| spot.at("http").mistake(why))?;
        }
        Ok(Self {
            file: spot.file.to_owned(),
            line: spot.line(),
            kind,
            name,
            written: WrittenTest { agent: defined.full_name(&written.agent), ..written.clone() },
        })
    }

    fn run(&self, policy: &Policy, now: DateTime<Utc>) -> TestResult {
        let WrittenTest { agent, expect, rule, layer, code, .. } = &self.written;
        let DryRun { objection, observed, tags, .. } = self.dry_run(policy, now);
        let verdict = objection.as_ref().map_or(Verdict::Allow, |objection| objection.verdict);
        let named = objection.as_ref().or(observed.as_ref());
        let mut rules = named.and_then(|named| named.rule.as_ref()).into_iter().chain(&tags);
        let passed = verdict == *expect
            && rule.as_ref().is_none_or(|rule| rules.any(|named| **named == **rule))
            && layer.is_none_or(|layer| named.is_some_and(|named| named.layer == layer))
            && code
                .as_ref()
                .is_none_or(|code| named.is_some_and(|named| named.code.as_str() == code));

        let mut detail = verdict.as_str().to_owned();
        if let Some(named) = named {
            if objection.is_none() {
                detail += &format!(", observed {}", named.verdict.as_str());
            }
            detail += &describe_cause(
                Some(named.layer),
                named.rule.as_deref(),
                Some(named.code.as_str()),
            );
            detail += &format!(": {}", named.reason);
        }
        if !passed {
            let wanted = describe_cause(*layer, rule.as_deref(), code.as_deref());
            detail = format!("expected {}{wanted}, got {detail}", expect.as_str());
        }
        let description = self.written.name.clone().unwrap_or_else(|| {
            format!("{agent} calls {} {}: {}", self.kind.as_str(), self.name, expect.as_str())
        });
        TestResult { file: self.file.clone(), line: self.line, description, passed, detail }
    }

    fn dry_run(&self, policy: &Policy, now: DateTime<Utc>) -> DryRun {
        let WrittenTest {
            agent,
            exec,
            args,
            person,
            groups,
            context,
            prompt,
            trusted,
            called,
            mandate,
            ..
        } = self.written.clone();
        let mut args = args;
        args.extend(exec.map(|argv| ("command".to_owned(), argv.into())));
        let groups =
            groups.or_else(|| policy.agent(&agent).map(|agent| agent.grants.groups.clone()));
        let person = Person {
            name: person.unwrap_or_else(|| "tester".to_owned()),
            groups: groups.unwrap_or_default(),
            admin: false,
        };
        let run = RunFacts {
            id: "test".to_owned(),
            root: "test".to_owned(),
            context,
            prompt,
            ..RunFacts::default()
        };
        let vouched = trusted
            .iter()
            .flat_map(|(kind, values)| values.iter().map(|value| Vouched::new(&run, kind, value)));
        let history = policy.history_of(&called);
        let history = history.after_result(&vouched.collect::<Vec<_>>(), true).unwrap_or(history);
        let request = self.written.http.as_ref().and_then(|it| http::typed_request(it, &args).ok());
        let (name, args) = request.unwrap_or_else(|| (self.name.clone(), Value::Object(args)));
        let call = Call {
            kind: self.kind,
            name: &name,
            args: &args,
            agent: &agent,
            person: &person,
            run: &run,
            history: &history,
            now,
        };
        policy.dry_run_under(&call, mandate.map(Value::Object).as_ref())
    }
}

fn describe_cause(layer: Option<Layer>, rule: Option<&str>, code: Option<&str>) -> String {
    let parts = [("layer", layer.map(Layer::as_str)), ("rule", rule), ("code", code)];
    let given: Vec<_> =
        parts.iter().filter_map(|(what, value)| Some(format!("{what} {}", (*value)?))).collect();
    if given.is_empty() { String::new() } else { format!(" ({})", given.join(", ")) }
}
