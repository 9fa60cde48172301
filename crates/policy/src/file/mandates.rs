//! The `contracts` and `mandates` sections.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::common::TextOr;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Contract")]
pub(crate) struct WrittenContract {
    /// Tells an agent what the type is for.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema for what a mandate commits to.
    pub criteria: Value,
    /// A JSON Schema for what a receipt reports.
    pub evidence: Value,
    pub examples: WrittenExamples,
    /// The criterion that holds the time at which a mandate expires.
    pub deadline: Option<String>,
    /// Each criterion, with CEL for the argument that it commits to.
    #[serde(default)]
    pub bind: WrittenBindings,
    /// A receipt fulfils its mandate if all of these pass.
    pub checks: Vec<WrittenCheck>,
}

/// Shown to an agent that gets either wrong.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Examples")]
pub(crate) struct WrittenExamples {
    pub criteria: Map<String, Value>,
    pub evidence: Map<String, Value>,
}

/// Compares a member of the evidence with the criterion under `equal`, `at_most` or `before`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Check")]
pub(crate) struct WrittenCheck {
    /// With `before`, the default is the time of the receipt.
    pub evidence: Option<String>,
    pub equal: Option<String>,
    /// A tolerance for `equal`, such as `0.05` or `2%`.
    #[schemars(extend("type" = ["string", "number"]))]
    pub within: Option<String>,
    pub at_most: Option<String>,
    pub before: Option<String>,
}

/// Each criterion, with CEL for the argument that it commits to.
pub(crate) type WrittenBindings = std::collections::BTreeMap<String, TextOr<WrittenBinding>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Binding")]
pub(crate) struct WrittenBinding {
    /// CEL. Each of these that the call has must fit. With none, the criterion is not bound.
    pub to: Vec<String>,
    /// Default: as the contract type has it, or `equal`.
    pub compare: Option<Compare>,
    /// CEL for when the call may have none of them.
    #[schemars(extend("type" = ["string", "boolean"]))]
    pub optional: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Compare {
    Equal,
    AtMost,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Mandates")]
pub(crate) struct WrittenMandateSettings {
    /// How many mandates one person's agent may have unused or without a receipt. Default: 1000.
    pub max_open: Option<usize>,
    /// How long a mandate with no deadline can be used. Default: `24h`.
    pub expires: Option<String>,
    /// How soon after its use a mandate with no deadline needs its receipt. Default: `1h`.
    pub receipt_due: Option<String>,
}
