//! The policy's text and history, and a box in which to try a call.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use chrono::{DateTime, Utc};
use doorward_audit::Audit;
use doorward_gate::{Decision, PolicyVersion};
use doorward_policy::{Call, DryRun, History, Kind, Person, Policy, RunFacts, Sources, http, json};
use doorward_web::extract::Query;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::page::{Page, Section};
use super::session::Fields;
use super::{Visitor, text};
use crate::App;

const VERSIONS: u32 = 50;
const KINDS: [(Kind, &str); 5] = [
    (Kind::Tool, "Tool"),
    (Kind::Model, "Model"),
    (Kind::Exec, "Command"),
    (Kind::Http, "HTTP request"),
    (Kind::Spawn, "Child agent"),
];

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage<'a> {
    visitor: &'a Visitor,
    active: &'a Policy,
    /// The hash and the text of the version that is shown.
    hash: &'a str,
    sources: Sources,
    history: Vec<PolicyVersion>,
    trial: Trial,
    outcome: Option<Result<Decision, String>>,
}

/// A call to try, as it was typed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Trial {
    agent: String,
    kind: Option<Kind>,
    name: String,
    args: String,
    person: String,
    groups: String,
    admin: bool,
    context: String,
}

impl Trial {
    /// The person who was named. For the visitor, that takes in what Doorward knows of them.
    fn person(&self, visitor: &Person) -> Person {
        let name = self.person.trim().to_lowercase();
        let mut person = Person { name, admin: self.admin, ..Person::default() };
        let groups = self.groups.split(',').map(str::trim).filter(|group| !group.is_empty());
        person.groups = groups.map(str::to_owned).collect();
        if person.name.is_empty() || person.name == visitor.name {
            person.name.clone_from(&visitor.name);
            person.admin |= visitor.admin;
            if person.groups.is_empty() {
                person.groups.clone_from(&visitor.groups);
            }
        }
        person
    }

    fn judge(
        &self,
        policy: &Policy,
        visitor: &Person,
        now: DateTime<Utc>,
    ) -> Result<Decision, String> {
        let person = self.person(visitor);
        let args = object("The arguments", &self.args)?;
        let (name, args) = match self.kind {
            Some(Kind::Http) => http::typed_request(&self.name, &args)
                .map_err(|advice| format!("For a request's name, {advice}."))?,
            _ => (self.name.trim().to_owned(), Value::Object(args)),
        };
        let DryRun { objection, observed, mandates, .. } = policy.dry_run(&Call {
            kind: self.kind.unwrap_or(Kind::Tool),
            name: &name,
            args: &args,
            agent: &self.agent,
            person: &person,
            run: &RunFacts {
                context: object("The context", &self.context)?,
                ..RunFacts::default()
            },
            history: &History::default(),
            now,
        });
        let mut decision = Decision::new(objection, observed);
        decision.teach(policy, &mandates, &self.agent);
        Ok(decision)
    }
}

fn object(field: &str, typed: &str) -> Result<Map<String, Value>, String> {
    if typed.trim().is_empty() {
        return Ok(Map::new());
    }
    match json::parse(typed.as_bytes()) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(format!("{field} must be a JSON object.")),
        Err(error) => Err(format!("{field} must be JSON: {error}.")),
    }
}

#[derive(Deserialize)]
pub(super) struct VersionQuery {
    hash: Option<String>,
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Query(VersionQuery { hash }): Query<VersionQuery>,
) -> Page {
    page(&app, &visitor, hash, None).await
}

pub(super) async fn try_call(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    Fields(trial): Fields<Trial>,
) -> Page {
    page(&app, &visitor, None, Some(trial)).await
}

async fn page(app: &App, visitor: &Visitor, hash: Option<String>, trial: Option<Trial>) -> Page {
    visitor.require_auditor()?;
    let active = app.gate.policies.active().await?;
    let active = &active.policy;
    let proven = |reader: &Audit| {
        let prove = |version| reader.prove_version(&version).map(|()| version);
        let versions = reader.policy_history(VERSIONS)?.into_iter().map(prove);
        versions.filter_map(|version| reader.unless_damaged(version).transpose()).collect()
    };
    let history = app.audit.read(proven).await?;
    let read = app.audit.read(move |reader| {
        let version = reader.policy_version(hash.as_deref())?;
        Ok((reader.policy_text(version.seq)?, version.hash))
    });
    let (sources, hash) = read.await?;
    let judge =
        |trial: &Trial| trial.judge(active, visitor.caller.person(), app.gate.clock().now());
    let page = PolicyPage {
        visitor,
        active,
        hash: &hash,
        sources,
        history,
        outcome: trial.as_ref().map(judge),
        trial: trial.unwrap_or_default(),
    };
    visitor.page(Section::POLICY, page)
}
