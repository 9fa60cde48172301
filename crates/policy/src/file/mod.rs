//! `doorward.yaml` as it is written. Editors and `docs/reference/policy.md` show the doc comments here.

mod common;
mod hosts;
mod mandates;
mod models;
mod redact;
mod roles;
mod rules;
mod sandbox;
mod servers;
mod settings;
mod teams;

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use doorward_value::Value;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

pub(crate) use self::common::{MergedEntries, Mode, TextOr, WrittenSecret, duration, filled};
pub(crate) use self::hosts::WrittenHost;
pub(crate) use self::mandates::{
    Compare, WrittenBinding, WrittenBindings, WrittenCheck, WrittenContract, WrittenMandateSettings,
};
pub use self::models::ModelProvider;
pub(crate) use self::models::{RecordedContent, WrittenModel, WrittenModels, WrittenPrice};
use self::redact::WrittenRedaction;
pub use self::roles::ToolEffect;
pub(crate) use self::roles::{Risk, WrittenAgent, WrittenReturns, WrittenRole, WrittenTool};
pub(crate) use self::rules::{
    Per, RuleAction, WrittenApprovers, WrittenLimit, WrittenPrerequisite, WrittenResultRule,
    WrittenRule, WrittenSeparation, WrittenTest,
};
pub use self::sandbox::SpawnCaps;
pub(crate) use self::sandbox::WrittenSandbox;
pub use self::servers::ClientAuth;
pub(crate) use self::servers::{
    WrittenAuth, WrittenGrant, WrittenHeader, WrittenOAuth, WrittenServer,
};
pub use self::settings::{NotifyFormat, OidcApi, Topic, Witness};
use self::settings::{WrittenApprovals, WrittenChanges, WrittenRuns};
pub(crate) use self::settings::{WrittenArchive, WrittenNotify, WrittenOidc, WrittenOidcConsole};
pub(crate) use self::teams::WrittenTeam;

/// The JSON Schema of a policy file, for editors.
pub fn schema() -> Value {
    schemars::schema_for!(WrittenPolicy).to_value().into()
}

/// What agents may do. Whatever no role grants is denied. Every section is optional.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Doorward policy")]
pub(crate) struct WrittenPolicy {
    /// Describes tools, by name. An entry covers every version of its tool. Most tools need no entry.
    pub tools: BTreeMap<String, WrittenTool>,
    /// What each role grants, by the role's name.
    pub roles: BTreeMap<String, WrittenRole>,
    /// The agents, by name. Each has one role.
    pub agents: BTreeMap<String, WrittenAgent>,
    /// Rules that deny, hold or limit granted calls. Their order does not matter.
    pub rules: Vec<WrittenRule>,
    /// Separation of duties.
    pub separate: Vec<WrittenSeparation>,
    /// What to mask besides well-known credentials. Plain text is a literal.
    pub redact: Vec<TextOr<WrittenRedaction>>,
    /// Rules that keep a result from the agent.
    pub deny_results: Vec<WrittenResultRule>,
    /// The models behind the model door, by the names that agents use. `*` in a name is a wildcard. A list
    /// gives one name an entry for each `api`.
    pub models: BTreeMap<String, WrittenModels>,
    /// The MCP servers behind the tool door, by name.
    pub servers: BTreeMap<String, WrittenServer>,
    /// Hosts behind the HTTP door, by name. List a host only if it needs a credential or another setting.
    pub hosts: BTreeMap<String, WrittenHost>,
    /// Contract types for mandates, besides `ACH-TXN-v1` and `ACH-PROC-v1`.
    pub contracts: BTreeMap<String, WrittenContract>,
    /// Bounds on mandates.
    pub mandates: Option<WrittenMandateSettings>,
    /// Further Doorward files, AGT policy documents and mandate policies, relative to this file. Lists are
    /// joined. A name or a setting that is given twice is an error.
    pub include: Vec<String>,
    /// Calls and their expected verdicts, which `doorward policy test` tries.
    pub tests: Vec<WrittenTest>,
    /// Settings for all approvals.
    pub approvals: Option<WrittenApprovals>,
    /// Makes changes to the installation wait for a second person.
    pub changes: Option<WrittenChanges>,
    /// Groups that may read every run. Default: `[auditors]`.
    pub auditors: Option<Vec<String>>,
    /// Settings for all runs.
    pub runs: Option<WrittenRuns>,
    /// Protects the record from early erasure.
    pub retention: Option<settings::WrittenRetention>,
    /// Single sign-on.
    pub oidc: Option<WrittenOidc>,
    /// The sandbox of everything that Doorward starts: agents, commands and stdio servers.
    pub sandbox: Option<WrittenSandbox>,
    /// The sandbox of commands, on top of `sandbox`.
    pub exec: Option<WrittenSandbox>,
    /// Caps on child agents.
    pub spawn: Option<SpawnCaps>,
    /// Where to send notifications.
    pub notify: Vec<WrittenNotify>,
    /// Who cosigns the ledger's checkpoints.
    pub witnesses: Vec<Witness>,
    /// Teams, each of which applies a policy of its own beneath this one.
    pub teams: BTreeMap<String, WrittenTeam>,
    /// Has the servers move old events out of the database.
    pub archive: Option<WrittenArchive>,
}

// Serde's own untagged enums hide what was wrong with the longer form, and where.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = TextOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(TextOr::Text(text.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                T::deserialize(SeqAccessDeserializer::new(items)).map(TextOr::Long)
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(members)).map(TextOr::Long)
            }
        }

        reader.deserialize_string(Either(PhantomData))
    }
}
