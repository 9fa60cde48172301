//! `doorward.yaml` as it is written. The doc comments here are what editors show.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::mistake::quoted;
use crate::yaml::Spot;
use crate::{Layer, Mistake, NotifyFormat, Verdict, Witness};

/// The JSON Schema of a policy file, for editors.
pub fn schema() -> Value {
    schemars::schema_for!(WrittenPolicy).to_value()
}

/// What agents may do. Whatever no role grants is denied.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "Doorward policy")]
pub(crate) struct WrittenPolicy {
    /// Tools that need more than a name.
    pub tools: BTreeMap<String, WrittenTool>,
    /// What each role grants.
    pub roles: BTreeMap<String, WrittenRole>,
    /// Each agent has one role.
    pub agents: BTreeMap<String, WrittenAgent>,
    /// Rules only ever restrict, and their order does not matter.
    pub rules: Vec<WrittenRule>,
    /// Segregation of duties.
    pub separate: Vec<WrittenSeparation>,
    /// What to mask, on top of well-known credentials.
    pub redact: Vec<WrittenPattern>,
    /// Rules that keep a result from the agent.
    pub deny_results: Vec<crate::result_rule::WrittenResultRule>,
    /// The models behind the model door, by the names that agents use.
    pub models: BTreeMap<String, crate::model::WrittenModel>,
    /// The MCP servers behind the tool door.
    pub servers: BTreeMap<String, crate::server::WrittenServer>,
    /// Contract types for mandates, besides `ACH-TXN-v1` and `ACH-PROC-v1`.
    pub contracts: BTreeMap<String, crate::mandate::WrittenContract>,
    pub mandates: Option<crate::mandate::WrittenMandateSettings>,
    /// Doorward files, AGT policy documents and mandate policies, relative to this file.
    pub include: Vec<String>,
    /// Run by `doorward policy test`.
    pub tests: Vec<WrittenTest>,
    pub approvals: Option<WrittenApprovals>,
    /// Groups that may read every run. Default: `[auditors]`.
    pub auditors: Option<Vec<String>>,
    pub runs: Option<WrittenRuns>,
    pub oidc: Option<crate::oidc::WrittenOidc>,
    /// What all that Doorward starts is given: agents, commands and stdio servers.
    pub sandbox: Option<crate::sandbox::WrittenSandbox>,
    /// What commands are given, on top of `sandbox`.
    pub exec: Option<crate::sandbox::WrittenSandbox>,
    pub spawn: Option<crate::SpawnCaps>,
    /// Where to announce held calls.
    pub notify: Vec<WrittenNotify>,
    /// Who countersigns the ledger's checkpoints.
    pub witnesses: Vec<Witness>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tool")]
pub(crate) struct WrittenTool {
    /// The version that a call by the bare name means.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub version: Option<String>,
    /// A JSON Schema that the arguments must fit.
    pub schema: Option<Value>,
    /// `high` holds every call for an administrator. Rules see the label as `tool.risk`.
    pub risk: Option<Risk>,
    /// The argument that holds a shell line. Each command in it is judged as an exec call.
    pub shell: Option<String>,
    /// What its results are, for rules on provenance.
    pub returns: Option<crate::provenance::WrittenReturns>,
    /// Who approves a call that `risk: high` or `shell` holds. Default: one administrator.
    pub approvers: Option<WrittenApprovers>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Risk {
    Low,
    Medium,
    High,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Role")]
pub(crate) struct WrittenRole {
    /// `name`, `name@version`, or a pattern with `*`.
    pub tools: Vec<String>,
    pub models: Vec<String>,
    /// What a model's provider may itself run, such as `web_search`, `code_execution` or `mcp`.
    pub provider_tools: Vec<String>,
    /// Each an exact argv. A last `"..."` admits further arguments.
    pub exec: Vec<Vec<String>>,
    /// Agents that it may start.
    pub spawn: Vec<String>,
    /// MCP resources: the server's prefix and a URI, or a pattern with `*`.
    pub resources: Vec<String>,
    /// MCP prompts, named like tools.
    pub prompts: Vec<String>,
    /// Only runs of people in one of these groups may use the role.
    pub groups: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Agent")]
pub(crate) struct WrittenAgent {
    pub role: String,
    pub mode: Option<Mode>,
    /// How Doorward starts the agent.
    pub command: Option<Vec<String>>,
    /// The folder that its runs share. Default: a private one for each run.
    pub workspace: Option<String>,
    /// What it and its commands are given, on top of the file's `sandbox`.
    pub sandbox: Option<crate::sandbox::WrittenSandbox>,
    /// What its commands are given, on top of the file's `exec`.
    pub exec: Option<crate::sandbox::WrittenSandbox>,
}

/// `observe` records a verdict without enforcing it.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Enforce,
    Observe,
}

/// With none of `tools`, `models`, `exec`, `spawn`, `resources` and `prompts`, a rule covers every tool.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub(crate) struct WrittenRule {
    /// Unique. A limit's totals follow it.
    pub name: String,
    /// A bare name covers every version.
    pub tools: Option<Vec<String>>,
    pub models: Option<Vec<String>>,
    /// Each a program's name, or an argv as in a grant.
    pub exec: Option<Vec<TextOr<Vec<String>>>>,
    pub spawn: Option<Vec<String>>,
    pub resources: Option<Vec<String>>,
    pub prompts: Option<Vec<String>>,
    /// Narrows the rule to agents with these roles.
    pub roles: Option<Vec<String>>,
    /// CEL over `args`, `tool`, `agent`, `role`, `person`, `run` and `now`.
    pub when: Option<String>,
    /// A pattern that occurs anywhere in the arguments.
    pub matches: Option<WrittenPattern>,
    pub action: Option<RuleAction>,
    /// For `require_approval`. Default: one administrator, within an hour.
    pub approvers: Option<WrittenApprovers>,
    /// For `require_mandate`: the contract type.
    pub contract: Option<String>,
    /// Criteria, each with CEL for the argument that it commits to, in place of the type's own.
    #[serde(default)]
    pub bind: crate::mandate::WrittenBindings,
    /// Has a door file the receipt. Each member is a path such as `result.id`, or CEL on the call.
    pub evidence: Option<BTreeMap<String, String>>,
    /// Refuses the call while the agent owes a receipt.
    #[serde(default)]
    pub receipt_first: bool,
    /// Takes the place of `action`.
    pub limit: Option<WrittenLimit>,
    /// Tells the agent what to do instead.
    pub message: Option<String>,
    pub mode: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Action")]
pub(crate) enum RuleAction {
    Deny,
    RequireApproval,
    RequireMandate,
    Audit,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Approvers")]
pub(crate) struct WrittenApprovers {
    /// Default: administrators.
    pub groups: Option<Vec<String>>,
    /// How many distinct people. Default: 1.
    pub count: Option<u32>,
    /// Default: `1h`.
    pub expires: Option<String>,
    /// Whether the run's own person may approve.
    #[serde(default, rename = "self")]
    pub allow_self: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Limit")]
pub(crate) struct WrittenLimit {
    /// CEL for the amount of one call or, for models, `tokens` or `cost`. Without it, calls are counted.
    pub sum: Option<String>,
    /// The total may reach this, but not pass it.
    #[schemars(with = "f64")]
    pub max: String,
    pub per: Per,
    /// `agent` (the default), `role`, `person`, `all`, or CEL.
    pub by: Option<String>,
}

/// A run's whole tree, a UTC calendar period, or all time.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Per {
    Run,
    Minute,
    Hour,
    Day,
    Month,
    Ever,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Separation")]
pub(crate) struct WrittenSeparation {
    /// Unique. What has been done follows it.
    pub name: Option<String>,
    /// Once one of these has acted, the others may not.
    pub roles: Vec<String>,
    /// CEL for the case, across all runs. Without it, the case is the run.
    pub case: Option<String>,
    /// Default: every tool.
    pub tools: Option<Vec<String>>,
    pub message: Option<String>,
}

/// A literal, in which ASCII case is ignored, or a regex.
pub(crate) type WrittenPattern = TextOr<WrittenRegex>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Regex")]
pub(crate) struct WrittenRegex {
    pub regex: String,
}

/// One call, named by one of `tool`, `model`, `exec` and `spawn`, and its verdict.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Test")]
pub(crate) struct WrittenTest {
    pub name: Option<String>,
    pub agent: String,
    pub tool: Option<String>,
    pub model: Option<String>,
    pub exec: Option<Vec<String>>,
    pub spawn: Option<String>,
    #[serde(default)]
    pub args: Map<String, Value>,
    pub person: Option<String>,
    /// The person's groups. Default: those that the agent's role asks for.
    pub groups: Option<Vec<String>>,
    /// The run's context.
    #[serde(default)]
    pub context: Map<String, Value>,
    /// The run's prompt.
    pub prompt: Option<String>,
    /// By kind, values that tools have vouched for.
    #[serde(default)]
    pub trusted: std::collections::BTreeMap<String, Vec<String>>,
    /// Tools that the run has already called.
    #[serde(default)]
    pub called: Vec<String>,
    /// The criteria of a mandate that the call is supposed to come with.
    pub mandate: Option<Map<String, Value>>,
    pub expect: Verdict,
    pub rule: Option<String>,
    pub layer: Option<Layer>,
    pub code: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Approvals")]
pub(crate) struct WrittenApprovals {
    /// How many approvals one agent may have waiting. Default: 50.
    pub max_pending: Option<usize>,
    /// How long the tool door waits for a decision before it answers that a call is held. Default: `25s`.
    pub wait: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Runs")]
pub(crate) struct WrittenRuns {
    /// How long a run may lie idle before it is closed. Default: `24h`.
    pub abandon_after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Notify")]
pub(crate) struct WrittenNotify {
    pub url: TextOr<WrittenSecret>,
    /// Default: `webhook`.
    pub format: Option<NotifyFormat>,
    /// Signs each webhook.
    #[schemars(with = "Option<WrittenSecret>")]
    pub secret: Option<TextOr<WrittenSecret>>,
}

/// Where a secret is kept: one of `env` and `file`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Secret")]
pub(crate) struct WrittenSecret {
    pub env: Option<String>,
    pub file: Option<String>,
}

/// Plain text, or a longer form.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum TextOr<T> {
    Text(String),
    Long(T),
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

impl WrittenPattern {
    pub fn compile(&self, spot: Spot) -> Result<doorward_content::Pattern, Mistake> {
        let pattern = match self {
            Self::Text(literal) => doorward_content::Pattern::literal(literal),
            Self::Long(WrittenRegex { regex }) => doorward_content::Pattern::regex(regex),
        };
        pattern.map_err(|error| spot.at("regex").mistake(error.to_string()))
    }
}

/// A length of time such as `90s`, `1h` or `7d`.
pub(crate) fn duration(text: &str, spot: Spot) -> Result<Duration, Mistake> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
    humantime::parse_duration(text)
        .ok()
        .filter(|duration| !duration.is_zero() && *duration <= TEN_YEARS)
        .ok_or_else(|| {
            spot.mistake(format!("{} is not a length of time", quoted(text)))
                .help("write it like `90s`, `1h` or `7d`: above zero and at most ten years")
        })
}

/// Refuses a list that is present but empty, which could mean either "all" or "none".
pub(crate) fn filled<'a, T>(
    list: &'a Option<Vec<T>>,
    owner: Spot,
    key: &str,
) -> Result<Option<&'a [T]>, Mistake> {
    match list.as_deref() {
        Some([]) => {
            let mistake = owner.key(key).mistake(format!("`{key}` is empty"));
            Err(mistake.help("list at least one, or leave the key out"))
        }
        list => Ok(list),
    }
}
