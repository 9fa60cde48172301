//! The `rules`, `separate`, `deny_results` and `tests` sections.

use std::collections::BTreeMap;

use doorward_value::Map;
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{Mode, TextOr, WrittenPattern};
use super::mandates::WrittenBindings;
use crate::{Layer, Verdict};

/// A restriction on granted calls. It needs one of `action`, `limit` and `after`. With none of `tools`,
/// `models`, `exec`, `http`, `spawn`, `resources` and `prompts`, it covers every tool.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub(crate) struct WrittenRule {
    /// A unique name. A limit's totals are kept under it, so a new name starts them afresh.
    pub name: String,
    /// The tools that the rule covers. A bare name covers every version.
    pub tools: Option<Vec<String>>,
    /// The models that it covers.
    pub models: Option<Vec<String>>,
    /// The commands that it covers, each as a program's name or a list of words. The rule also covers other
    /// spellings of the command.
    pub exec: Option<Vec<TextOr<Vec<String>>>>,
    /// The HTTP requests that it covers, written as in a grant.
    pub http: Option<Vec<String>>,
    /// The child agents that it covers.
    pub spawn: Option<Vec<String>>,
    /// The MCP resources that it covers.
    pub resources: Option<Vec<String>>,
    /// The MCP prompts that it covers.
    pub prompts: Option<Vec<String>>,
    /// Narrows the rule to agents with these roles.
    pub roles: Option<Vec<String>>,
    /// Narrows the rule by a condition in CEL. If the condition fails with an error, the call is denied.
    pub when: Option<String>,
    /// Narrows the rule to calls that have this text anywhere in their arguments. ASCII case is ignored.
    pub matches: Option<WrittenPattern>,
    /// What happens to a matching call. `audit` only tags the call's event.
    pub action: Option<RuleAction>,
    /// For `require_approval`: who decides. Default: one administrator, within an hour.
    pub approvers: Option<WrittenApprovers>,
    /// For `require_mandate`: the contract type.
    pub contract: Option<String>,
    /// For `require_mandate`: CEL for the argument that has to match each criterion. It replaces the contract
    /// type's binding of that criterion.
    #[serde(default)]
    pub bind: WrittenBindings,
    /// For `require_mandate`: has the door file the receipt itself. Each member is a path such as
    /// `result.id`, or CEL over the call.
    pub evidence: Option<BTreeMap<String, String>>,
    /// For `require_mandate`: refuses the call while this person's agent owes any receipt.
    #[serde(default)]
    pub receipt_first: bool,
    /// Denies the call if it would take a total too far.
    pub limit: Option<WrittenLimit>,
    /// Denies the call unless an earlier call has succeeded.
    pub after: Option<WrittenPrerequisite>,
    /// Gives back the rule's limit, approval or mandate if a door hears that the call failed. Set it only
    /// where a failure means that nothing was done.
    #[serde(default)]
    pub give_back_on_failure: bool,
    /// The reason that the agent and the approver are given. Say what to do instead.
    pub message: Option<String>,
    /// `observe` records the rule's verdict without enforcing it.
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

/// Who decides on a held call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Approvers")]
pub(crate) struct WrittenApprovers {
    /// The groups whose members may decide. Administrators then have no say unless they are members. Default:
    /// administrators.
    pub groups: Option<Vec<String>>,
    /// How many different people must approve. Default: 1.
    pub count: Option<u32>,
    /// How long the approval lasts, counted from when the call was first held. Default: `1h`.
    pub expires: Option<String>,
    /// Lets the run's own person approve too, if they are in one of the groups.
    #[serde(default, rename = "self")]
    pub allow_self: bool,
    /// Lets only the run's own person decide. It takes no `groups` or `count`.
    #[serde(default)]
    pub person: bool,
    /// Makes an approval count only if it has a reason. A rejection needs none.
    #[serde(default)]
    pub needs_reason: bool,
    /// Lets an approver allow the same kind of call for the rest of the run.
    #[serde(default)]
    pub for_run: bool,
}

/// A cap on a total. Only allowed calls are charged.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Limit")]
pub(crate) struct WrittenLimit {
    /// CEL for the amount of one call. In a rule on `models` alone, it may be `tokens` or `cost`. Without it,
    /// calls are counted.
    pub sum: Option<String>,
    /// The total may reach this, but not pass it. Sums are exact, up to 28 digits. Changing `max` keeps the
    /// totals.
    #[schemars(with = "f64")]
    pub max: String,
    /// `run` is a run with all its children. The periods follow the calendar, in UTC. Changing `per` starts
    /// the totals afresh.
    pub per: Per,
    /// Who shares a total: `agent` (the default), `role`, `person`, `team`, `all`, or CEL such as
    /// `run.context.customer`.
    pub by: Option<String>,
}

/// An earlier call that has to have succeeded. Successes count from when the rule is applied. A call through
/// a door needs a success through a door.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "After")]
pub(crate) struct WrittenPrerequisite {
    /// A call to any one of these counts, if its result was no error and was not withheld.
    pub tools: Vec<String>,
    /// CEL for the case that both calls must share, in any runs. Without it, both must be in one run tree, or
    /// in runs that share an `externalRef`.
    pub case: Option<String>,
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

/// Keeps duties apart.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Separation")]
pub(crate) struct WrittenSeparation {
    /// A unique name, under which Doorward remembers who has acted. Default: the text of `case`. So give a
    /// name if you may reword `case` later.
    pub name: Option<String>,
    /// Once one of these roles has been allowed a tool call, the others are denied. Optional with `people`.
    #[serde(default)]
    pub roles: Vec<String>,
    /// Keeps a person whose run has acted on a case from approving a call on that case in someone else's run.
    #[serde(default)]
    pub people: bool,
    /// CEL for the case, across all runs. `7`, `7.0` and `"7.0"` are one case. Without it, the case is a run
    /// tree with all runs that share its `externalRef`.
    pub case: Option<String>,
    /// The tools that count. Default: every tool.
    pub tools: Option<Vec<String>>,
    /// The reason that the agent is given.
    pub message: Option<String>,
}

/// One call and its expected verdict. Give one of `tool`, `model`, `exec`, `http` and `spawn`. Each test
/// starts from empty totals.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Test")]
pub(crate) struct WrittenTest {
    /// A description for the report.
    pub name: Option<String>,
    /// The agent that calls.
    pub agent: String,
    /// The tool that it calls.
    pub tool: Option<String>,
    /// The model that it calls.
    pub model: Option<String>,
    /// The command that it runs.
    pub exec: Option<Vec<String>>,
    /// The request that it makes, as a method, a host and a path. `args` may add `body` or `git`.
    pub http: Option<String>,
    /// The child agent that it starts.
    pub spawn: Option<String>,
    /// The call's arguments.
    #[serde(default)]
    pub args: Map,
    /// The person whose run it is.
    pub person: Option<String>,
    /// The person's groups. Default: those that the agent's role asks for.
    pub groups: Option<Vec<String>>,
    /// The run's context.
    #[serde(default)]
    pub context: Map,
    /// The run's prompt.
    pub prompt: Option<String>,
    /// For each kind, the values that tools have vouched for.
    #[serde(default)]
    pub trusted: std::collections::BTreeMap<String, Vec<String>>,
    /// Tools that the run has already called with success.
    #[serde(default)]
    pub called: Vec<String>,
    /// The criteria of a mandate that the call is supposed to come with.
    pub mandate: Option<Map>,
    /// The verdict that the call must get.
    pub expect: Verdict,
    /// The rule that the verdict must name. On `allow`, that is an `audit` rule or an observed one.
    pub rule: Option<String>,
    /// The layer that the verdict must name.
    pub layer: Option<Layer>,
    /// The code that the verdict must have.
    pub code: Option<String>,
}

/// Keeps a result from the agent. It searches the output and the error before they are masked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ResultRule")]
pub(crate) struct WrittenResultRule {
    /// A unique name.
    pub name: String,
    /// The tools whose results it covers. Default: every tool, command and child agent.
    pub tools: Option<Vec<String>>,
    /// Narrows the rule to agents with these roles.
    pub roles: Option<Vec<String>>,
    /// The text to search for. ASCII case is ignored.
    pub matches: WrittenPattern,
    /// Searches only this part of the result, such as `rows.label`. The path goes through lists, and into
    /// strings that hold JSON.
    pub path: Option<String>,
    /// The reason that the agent gets in place of the result.
    pub message: Option<String>,
    /// `observe` records a match without withholding the result.
    pub mode: Option<Mode>,
}
