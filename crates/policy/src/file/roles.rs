//! The `tools`, `roles` and `agents` sections.

use std::collections::BTreeMap;

use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Mode;
use super::rules::WrittenApprovers;
use super::sandbox::WrittenSandbox;

/// What Doorward should know about a tool.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tool")]
pub(crate) struct WrittenTool {
    /// The version that a call by the bare name means. With `1`, `pay` and `pay@1` are the same call.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub version: Option<String>,
    /// A JSON Schema that the arguments must fit. `format` is checked, and a `$ref` cannot leave the schema.
    pub schema: Option<Value>,
    /// `high` holds every call for approval. The other values are only labels, which rules read as
    /// `tool.risk`.
    pub risk: Option<Risk>,
    /// What a call does, for roles with `guard`. Default: what an MCP tool's `readOnlyHint` or
    /// `destructiveHint` says, or else `write`.
    pub effect: Option<ToolEffect>,
    /// The argument that holds a shell line. Each command in it is judged as an exec call.
    pub shell: Option<String>,
    /// The arguments that name files which the tool reads. Rules judge each as the command `< FILE`.
    #[serde(default)]
    pub reads: Vec<String>,
    /// The arguments that name files which the tool writes. Rules judge each as the command `> FILE`.
    #[serde(default)]
    pub writes: Vec<String>,
    /// The argument that holds a patch in Codex's format. Rules judge each file in it as `> FILE`.
    pub patch: Option<String>,
    /// Arguments that may differ when an approved call is made again, such as `description`.
    #[serde(default)]
    pub unbound: Vec<String>,
    /// Describes the tool's results, for provenance.
    pub returns: Option<WrittenReturns>,
    /// Who approves a call that `risk: high` or the guard holds, or a shell line that cannot be judged.
    /// Default: one administrator and, for the guard, the run's person too.
    pub approvers: Option<WrittenApprovers>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Risk {
    Low,
    Medium,
    High,
}

/// What a call to a tool does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolEffect {
    Read,
    Write,
    Destructive,
}

impl ToolEffect {
    /// What the annotations in an MCP tool's definition say outright.
    pub fn annotated_in(definition: &Value) -> Option<Self> {
        let says = |hint: &str| definition["annotations"][hint] == true;
        // By the specification, the second means nothing beside the first.
        says("readOnlyHint")
            .then_some(Self::Read)
            .or(says("destructiveHint").then_some(Self::Destructive))
    }
}

/// What a role grants. In a name, `*` stands for any text, and case matters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Role")]
pub(crate) struct WrittenRole {
    /// Tools, as `name` or `name@version`.
    pub tools: Vec<String>,
    /// Models behind the model door.
    pub models: Vec<String>,
    /// What a model's provider may itself run, such as `web_search`, `code_execution` or `mcp`.
    pub provider_tools: Vec<String>,
    /// Commands, each as an exact list of words. A last `"..."` admits further arguments, and `"*"` as the
    /// first word admits any program.
    pub exec: Vec<Vec<String>>,
    /// HTTP requests, such as `GET docs.example/*`, and presets, such as `@npm`.
    pub http: Vec<String>,
    /// The agents that it may start as children.
    pub spawn: Vec<String>,
    /// MCP resources, each as the server's prefix and a URI, such as `files__file:///srv/docs/*`.
    pub resources: Vec<String>,
    /// MCP prompts, each as the server's prefix and a name.
    pub prompts: Vec<String>,
    /// Only runs of people in one of these groups may use the role.
    pub groups: Option<Vec<String>>,
    /// Turns on the guard. Once a run has read untrusted content, the guard holds calls that go beyond what
    /// the person asked for.
    pub guard: bool,
}

/// An agent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Agent")]
pub(crate) struct WrittenAgent {
    /// The name of its role.
    pub role: String,
    /// `observe` records the agent's verdicts without enforcing them. Suspensions and the role's `groups`
    /// still apply.
    pub mode: Option<Mode>,
    /// The command that starts the agent, under `doorward run` or as a child.
    pub command: Option<Vec<String>>,
    /// A folder that all its runs share. Default: a private one for each run.
    pub workspace: Option<String>,
    /// The sandbox of this agent and its commands, on top of the file's `sandbox`.
    pub sandbox: Option<WrittenSandbox>,
    /// The sandbox of its commands, on top of the file's `exec`.
    pub exec: Option<WrittenSandbox>,
}

/// Describes the results of a tool or a host.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Returns")]
pub(crate) struct WrittenReturns {
    /// Says that no outsider can write any part of the results. Otherwise a call sets `run.untrusted`.
    #[serde(default)]
    pub trusted: bool,
    /// A call adds these to `run.labels`.
    #[serde(default)]
    pub labels: Vec<String>,
    /// For each kind of value, CEL over `result` that gives a text, a number or lists of them.
    /// `trusted(value, kind)` then accepts those values. An MCP tool's `result` is its `structuredContent`,
    /// or else its only text, read as JSON if possible.
    #[serde(default)]
    pub vouches: BTreeMap<String, String>,
}
