//! What an agent is told to do next. It repeats arguments, so it is added after the record is made.

use std::collections::BTreeMap;

use doorward_policy::Code;
use doorward_policy::mandate::{ARGUMENT, Contract, Demand};
use doorward_policy::{Layer, Policy};
use doorward_value::{Map, Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Mandate;
use crate::Decision;

/// One thing to do, as a request and as a command.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NextStep {
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A value such as `<reference>` is for the agent to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// The same request, for a POSIX shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For a step that is a tool call, what to add to its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Value>,
}

/// A mandate, as a verdict names it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MandateRef {
    pub id: Uuid,
    pub contract_type: String,
    /// The door files its receipt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first_hand: bool,
}

impl MandateRef {
    pub(super) fn to(mandate: &Mandate) -> Self {
        let first_hand = mandate.used.as_ref().is_some_and(|used| used.mapping.is_some());
        Self { id: mandate.id, contract_type: mandate.contract.clone(), first_hand }
    }
}

impl NextStep {
    pub(super) fn say(description: impl Into<String>) -> Self {
        Self { description: description.into(), ..Self::default() }
    }

    fn post(description: String, path: String, body: Value, command: &str, data: &Value) -> Self {
        let data = data.to_string().replace('\'', r"'\''");
        Self {
            description,
            method: Some("POST".into()),
            path: Some(path),
            body: Some(body),
            command: Some(format!("doorward {command} --data '{data}'")),
            args: None,
        }
    }

    fn create(contract: &str, criteria: &Value, agent: &str) -> Self {
        Self::post(
            format!("Create a mandate of type {contract}"),
            "/v1/mandates".into(),
            json!({"contractType": contract, "criteria": criteria, "agent": agent}),
            &format!("mandate create --type {contract}"),
            &json!({"criteria": criteria, "agent": agent}),
        )
    }

    pub(super) fn call(id: impl ToString) -> Self {
        let description = format!("Make the call, with the mandate's id as its `{ARGUMENT}`");
        Self { args: Some(json!({ARGUMENT: id.to_string()})), ..Self::say(description) }
    }

    pub(super) fn receipt(id: Uuid, contract: &Contract, criteria: &Value) -> Self {
        let body = json!({"evidence": contract.evidence_for(criteria)});
        Self::post(
            "After the call, file its receipt, with the values that the tool really returned \
             (or, if it failed, with `error` in place of `evidence`)"
                .into(),
            format!("/v1/mandates/{id}/receipts"),
            body.clone(),
            &format!("receipt submit {id}"),
            &body,
        )
    }

    /// The step as a sentence, for a model that is shown only text.
    pub fn sentence(&self) -> String {
        let description = &self.description;
        match (&self.method, &self.path, &self.body, &self.command) {
            (Some(method), Some(path), Some(body), Some(command)) => format!(
                "{description}: send {method} {path} {body} to Doorward, over HTTP or with the \
                 tool doorward_api, or run `{command}`."
            ),
            _ => format!("{description}."),
        }
    }
}

impl Decision {
    /// Adds the next steps to the verdict on a call of `agent` that made these `demands`.
    pub fn teach(&mut self, policy: &Policy, demands: &[Demand], agent: &str) {
        if self.allowed {
            self.next_steps = self.receipt_steps(policy, demands);
            return;
        }
        if self.layer != Some(Layer::Mandate) {
            return;
        }
        if self.code == Some(Code::ReceiptOwed) {
            self.next_steps = self.receipt_steps(policy, &[]);
            self.next_steps.push(NextStep::say("Make this call again"));
        } else {
            self.offer_mandates(demands, agent);
        }
        let sentences = self.next_steps.iter().map(NextStep::sentence);
        self.reason =
            Some(self.reason.take().into_iter().chain(sentences).collect::<Vec<_>>().join(" "));
    }

    fn receipt_steps(&self, policy: &Policy, demands: &[Demand]) -> Vec<NextStep> {
        let steps = self.mandates.iter().filter(|it| !it.first_hand).filter_map(|mandate| {
            let contract = policy.contract(&mandate.contract_type)?;
            Some(NextStep::receipt(mandate.id, contract, &criteria(demands, contract).into()))
        });
        steps.collect()
    }

    fn offer_mandates(&mut self, demands: &[Demand], agent: &str) {
        let enforced = demands.iter().filter(|demand| !demand.observed).map(Demand::contract);
        let contracts: BTreeMap<_, _> =
            enforced.map(|contract| (&contract.name, contract)).collect();
        for (&name, contract) in &contracts {
            let criteria = contract.criteria.template(criteria(demands, contract));
            self.next_steps.push(NextStep::create(name, &criteria, agent));
            self.contract_type.get_or_insert_with(|| name.clone());
            self.criteria.get_or_insert(criteria);
        }
        let mut again = NextStep::call(vec!["<id>"; contracts.len()].join(","));
        again.description = if contracts.len() > 1 {
            format!("Then repeat this call, with their ids and commas between as `{ARGUMENT}`")
        } else {
            format!("Then repeat this call, with the mandate's id as the argument `{ARGUMENT}`")
        };
        self.next_steps.push(again);
    }
}

/// What the demands for one contract type want committed to, together.
fn criteria(demands: &[Demand], contract: &Contract) -> Map {
    let alike = demands.iter().filter(|demand| demand.contract().name == contract.name);
    alike.flat_map(Demand::criteria).collect()
}
