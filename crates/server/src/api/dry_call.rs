//! A call that is only tried: what `doorward check` asks, here or of a server.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use doorward_gate::{Decision, Error, Result};
use doorward_policy::{Call, Kind, Person, Policy, RunFacts, http};
use doorward_value::{Map, Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A call to judge as the first of its run. Nothing runs, and nothing is recorded.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DryCall {
    pub agent: String,
    /// `name` or `name@version`. With `http`, a request such as `GET docs.example/guide`.
    pub tool: String,
    pub http: bool,
    #[serde(deserialize_with = "json::object")]
    pub args: Option<Map>,
    /// The run's person. Default: the caller.
    pub user: Option<String>,
    /// Default, without `user`: those that the agent's role asks for.
    pub groups: Vec<String>,
    pub admin: bool,
    #[serde(deserialize_with = "json::object")]
    pub context: Option<Map>,
    pub prompt: Option<String>,
    /// Tools that the run has already called.
    pub called: Vec<String>,
    /// The criteria of a mandate that the call is supposed to come with.
    #[serde(deserialize_with = "json::object")]
    pub mandate: Option<Map>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DryAnswer {
    pub decision: Decision,
    /// The audit rules that matched.
    #[schemars(with = "Vec<String>")]
    pub tags: Vec<Arc<str>>,
}

impl DryCall {
    pub fn judge(self, policy: &Policy, caller: &str, now: DateTime<Utc>) -> Result<DryAnswer> {
        let Self { agent, tool, user, mut groups, admin, context, prompt, .. } = self;
        let agent = policy.team().map(|team| team.full_name(&agent)).unwrap_or(agent);
        if groups.is_empty() && user.is_none() {
            groups.extend(policy.agent(&agent).into_iter().flat_map(|it| it.groups().to_vec()));
        }
        let args = self.args.unwrap_or_default();
        let (kind, (name, args)) = match self.http {
            true => (
                Kind::Http,
                http::typed_request(&tool, &args).map_err(|it| Error::Invalid(it.to_string()))?,
            ),
            false => (Kind::Tool, (tool, Value::Object(args))),
        };
        let call = Call {
            kind,
            name: &name,
            args: &args,
            agent: &agent,
            person: &Person {
                name: user.as_deref().unwrap_or(caller).to_lowercase(),
                groups,
                admin,
            },
            run: &RunFacts { context: context.unwrap_or_default(), prompt, ..RunFacts::default() },
            history: &policy.history_of(&self.called),
            now,
        };
        let dry_run = policy.dry_run_under(&call, self.mandate.map(Value::Object).as_ref());
        let mut decision = Decision::new(dry_run.objection, dry_run.observed);
        decision.teach(policy, &dry_run.mandates, &agent);
        Ok(DryAnswer { decision, tags: dry_run.tags })
    }
}
