//! The gate's answer to a call.

use doorward_ledger::Hash;
use doorward_policy::{Code, Layer, Objection, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{MandateRef, NextStep};

/// A verdict, with all that the caller needs to act on it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub verdict: Verdict,
    /// False for a hold too.
    pub allowed: bool,
    /// With a hold: put `reason` to the run's person. On a yes, run the tool and record its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ask: bool,
    /// Names the call when its result is recorded. A dry run has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<Uuid>,
    /// Given if an allowed call had stand-ins: the arguments as they were judged, to run the tool with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<doorward_value::Map>")]
    pub args: Option<doorward_value::Value>,
    /// Stable, for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub code: Option<Code>,
    /// What to do next, for a model or a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<Layer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The approval that holds, refuses or allowed the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<Uuid>,
    /// The mandates that the call used, or the one whose receipt it has to wait for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mandates: Vec<MandateRef>,
    /// The type of mandate that a refused call needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract_type: Option<String>,
    /// The criteria of a mandate that would fit it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criteria: Option<doorward_value::Value>,
    /// How to get that mandate, or to file a receipt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next_steps: Vec<NextStep>,
    /// What `mode: observe` kept from being enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<doorward_value::Map>")]
    pub observed: Option<Objection>,
    /// The call's `Idempotency-Key` was seen before. An allow is then the first one again, not a second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

impl Decision {
    /// Allows, unless there is an objection.
    pub fn new(objection: Option<Objection>, observed: Option<Objection>) -> Self {
        let objection = objection.as_ref();
        Self {
            verdict: objection.map_or(Verdict::Allow, |objection| objection.verdict),
            allowed: objection.is_none(),
            ask: false,
            call_id: None,
            args: None,
            code: objection.map(|objection| objection.code),
            reason: objection.map(|objection| objection.reason.to_string()),
            layer: objection.map(|objection| objection.layer),
            rule: objection.and_then(|objection| objection.rule.as_deref()).map(str::to_owned),
            approval_id: None,
            mandates: Vec::new(),
            contract_type: None,
            criteria: None,
            next_steps: Vec::new(),
            observed,
            repeated: false,
        }
    }

    /// Whether the call was charged, and may have a result.
    pub(crate) fn may_run(&self) -> bool {
        self.allowed || self.ask
    }

    /// Why the call is held or denied.
    pub fn objection(&self) -> Option<Objection> {
        let (reason, rule) = (self.reason.as_deref()?.into(), self.rule.as_deref().map(Into::into));
        Some(Objection {
            verdict: self.verdict,
            code: self.code?,
            layer: self.layer?,
            reason,
            rule,
        })
    }

    /// The rule that refused the call or, where no rule did, the code.
    pub fn cause(&self) -> Option<&str> {
        self.rule.as_deref().or(self.code.map(Code::as_str))
    }
}

/// A call's id holds its number in the run, so finding a call needs no index of its own.
pub fn call_id(run: Uuid, n: u64) -> Uuid {
    let mut bytes = [0; 16];
    bytes[..10].copy_from_slice(&Hash::of(&[run.as_bytes()]).0[..10]);
    bytes[10..].copy_from_slice(&n.to_be_bytes()[2..]);
    Uuid::new_v8(bytes)
}

/// The number of the call `id`, if the id is one of this run's.
pub(crate) fn call_number(run: Uuid, id: Uuid) -> Option<u64> {
    let n = id.as_u64_pair().1 & ((1 << 48) - 1);
    (call_id(run, n) == id).then_some(n)
}
