//! The `contracts` and `mandates` sections.

use doorward_value::{Map, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::TextOr;

/// A type of mandate. A receipt is checked by the type as it then stands, so give a changed type a new name.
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
    /// Valid samples, which are shown to an agent that sends invalid ones.
    pub examples: WrittenExamples,
    /// The criterion that holds the time at which a mandate expires.
    pub deadline: Option<String>,
    /// For each criterion, CEL for the argument that has to match it.
    #[serde(default)]
    pub bind: WrittenBindings,
    /// A receipt fulfils its mandate if all of these pass.
    pub checks: Vec<WrittenCheck>,
}

/// Samples for a contract type.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Examples")]
pub(crate) struct WrittenExamples {
    /// Valid criteria.
    pub criteria: Map,
    /// Valid evidence.
    pub evidence: Map,
}

/// Compares a member of the evidence with a criterion. The check is skipped if either is missing, so make
/// both `required` in their schemas.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Check")]
pub(crate) struct WrittenCheck {
    /// The member of the evidence. With `before`, the default is the time of the receipt.
    pub evidence: Option<String>,
    /// The criterion that the evidence has to equal.
    pub equal: Option<String>,
    /// A tolerance for `equal`, such as `0.05` or `2%`.
    #[schemars(extend("type" = ["string", "number"]))]
    pub within: Option<String>,
    /// The criterion that the evidence may not exceed.
    pub at_most: Option<String>,
    /// The criterion that holds the latest acceptable time.
    pub before: Option<String>,
}

/// Each criterion, with CEL for the argument that it commits to.
pub(crate) type WrittenBindings = std::collections::BTreeMap<String, TextOr<WrittenBinding>>;

/// The long form of a binding between a criterion and a call's arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Binding")]
pub(crate) struct WrittenBinding {
    /// CEL expressions. Each one that has a value must fit the criterion, and at least one must have a value.
    /// Null counts as no value. `[]` unbinds the criterion.
    pub to: Vec<String>,
    /// How the argument is compared. Default: as in the contract type, or else `equal`.
    pub compare: Option<Compare>,
    /// A condition under which the call may have none of those values.
    #[schemars(extend("type" = ["string", "boolean"]))]
    pub optional: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Compare {
    Equal,
    AtMost,
}

/// Bounds on mandates.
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
