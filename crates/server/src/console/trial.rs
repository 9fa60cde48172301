//! A call that is tried on the policy's page. It lives in the address, since it changes nothing.

use chrono::{DateTime, Utc};
use doorward_gate::Decision;
use doorward_policy::{Call, DryRun, History, Kind, Person, Policy, RunFacts, http};
use doorward_value::{Map, Value, json};
use serde::{Deserialize, Serialize};

pub(super) const KINDS: [(Kind, &str); 5] = [
    (Kind::Tool, "Tool"),
    (Kind::Model, "Model"),
    (Kind::Exec, "Command"),
    (Kind::Http, "HTTP request"),
    (Kind::Spawn, "Child agent"),
];

/// As it was typed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trial {
    pub(super) team: Option<String>,
    pub(super) agent: String,
    pub(super) kind: Option<Kind>,
    pub(super) name: String,
    pub(super) args: String,
    /// The criteria of a mandate that the call is supposed to come with.
    pub(super) mandate: String,
    pub(super) person: String,
    pub(super) groups: String,
    pub(super) admin: bool,
    pub(super) context: String,
}

impl Trial {
    /// The address of the same trial, under a mandate with these `criteria`.
    pub(super) fn under(&self, criteria: &Value) -> String {
        let query =
            serde_urlencoded::to_string(Self { mandate: criteria.to_string(), ..self.clone() });
        format!("/console/policy?{}#try", query.unwrap_or_default())
    }

    /// The person who was named. For the visitor, that takes in what Doorward knows of them.
    pub(super) fn person(&self, visitor: &Person) -> Person {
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

    pub(super) fn judge(
        &self,
        policy: &Policy,
        visitor: &Person,
        now: DateTime<Utc>,
    ) -> Result<Decision, String> {
        let person = self.person(visitor);
        let mut args = object("The arguments", &self.args)?;
        let (name, args) = match self.kind {
            Some(Kind::Http) => http::typed_request(&self.name, &args)
                .map_err(|advice| format!("For a request's name, {advice}."))?,
            Some(Kind::Exec) => {
                let words = shlex::split(&self.name).filter(|words| !words.is_empty());
                let words =
                    words.ok_or("Write the command as in a shell, with each quote closed.")?;
                let program = words[0].clone();
                args.get_or_insert("command", || words.into());
                (program, Value::Object(args))
            }
            _ => (self.name.trim().to_owned(), Value::Object(args)),
        };
        let criteria = Value::Object(object("The mandate's criteria", &self.mandate)?);
        let call = Call {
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
        };
        let criteria = Some(&criteria).filter(|_| !self.mandate.trim().is_empty());
        let DryRun { objection, observed, mandates, .. } = policy.dry_run_under(&call, criteria);
        let mut decision = Decision::new(objection, observed);
        // The steps that it adds to the reason are for an agent. A person gets a link.
        let reason = decision.reason.clone();
        decision.teach(policy, &mandates, &self.agent);
        Ok(Decision { reason, ..decision })
    }
}

fn object(field: &str, typed: &str) -> Result<Map, String> {
    if typed.trim().is_empty() {
        return Ok(Map::new());
    }
    match json::parse(typed.as_bytes()) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(format!("{field} must be a JSON object.")),
        Err(error) => Err(format!("{field} must be JSON: {error}.")),
    }
}
