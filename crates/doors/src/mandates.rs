//! Contract types, mandates and receipts, as the API and the tool `doorward_api` both serve them.

use doorward_gate::{Caller, Commitment, Error, Gate, MandateView, Receipt};
use doorward_policy::mandate::Contract;
use doorward_value::{Value, json};
use doorward_web::Problem;
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

pub const QUICK_REFERENCE: &str = include_str!("../assets/llms-agent.txt");
pub const FULL_REFERENCE: &str = include_str!("../assets/llms.txt");

#[derive(Serialize, JsonSchema)]
pub struct ContractSchemas {
    schemas: Vec<ContractSummary>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ContractSummary {
    contract_type: String,
    description: String,
}

/// A contract type.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContractSchema {
    contract_type: String,
    description: String,
    /// A JSON Schema.
    criteria: Value,
    /// A JSON Schema.
    evidence: Value,
    /// One for `criteria` and one for `evidence`.
    examples: Value,
    /// What a receipt has to pass.
    checks: Vec<String>,
}

pub async fn schemas(gate: &Gate, caller: &Caller) -> Result<ContractSchemas, Problem> {
    let summary = |contract: &Contract| ContractSummary {
        contract_type: contract.name.clone(),
        description: contract.description.clone(),
    };
    let active = gate.policies.active_in(caller.team_for(None)).await?;
    Ok(ContractSchemas { schemas: active.policy.contracts().map(summary).collect() })
}

pub async fn schema(gate: &Gate, caller: &Caller, name: &str) -> Result<ContractSchema, Problem> {
    let active = gate.policies.active_in(caller.team_for(None)).await?;
    let unknown = Error::NotFound("contract type; GET /v1/schemas lists them");
    let contract = active.policy.contract(name).ok_or(unknown)?;
    let Contract { criteria, evidence, .. } = contract;
    Ok(ContractSchema {
        contract_type: contract.name.clone(),
        description: contract.description.clone(),
        criteria: criteria.schema.clone(),
        evidence: evidence.schema.clone(),
        examples: json!({"criteria": criteria.example, "evidence": evidence.example}),
        checks: contract.checks().map(str::to_owned).collect(),
    })
}

/// `commitment` may be the problem of a body that could not be read.
pub async fn create(
    gate: &Gate,
    caller: &Caller,
    commitment: Result<Commitment, Problem>,
) -> Result<MandateView, Problem> {
    let (problem, named) = match commitment {
        Err(problem) => (problem, None),
        Ok(commitment) => match gate.mandates.create(caller, &commitment).await {
            Ok(mandate) => return Ok(mandate),
            Err(error) => (error.into(), Some(commitment.contract_type)),
        },
    };
    Err(with_example(gate, caller, problem, named, Commitment::example).await)
}

pub async fn file_receipt(
    gate: &Gate,
    caller: &Caller,
    id: Uuid,
    receipt: Result<Receipt, Problem>,
) -> Result<MandateView, Problem> {
    let problem = match receipt {
        Err(problem) => problem,
        Ok(receipt) => match gate.mandates.file_receipt(caller, id, receipt).await {
            Ok(mandate) => return Ok(mandate),
            Err(error) => error.into(),
        },
    };
    let named = gate.mandates.get(caller, id).await.ok().map(|it| it.contract_type);
    Err(with_example(gate, caller, problem, named, Receipt::example).await)
}

/// Gives each refusal of a body one that would be accepted, for the `named` type if it exists.
async fn with_example(
    gate: &Gate,
    caller: &Caller,
    mut problem: Problem,
    named: Option<String>,
    example: fn(&Contract) -> Value,
) -> Problem {
    let (400, Ok(active)) = (problem.status, gate.policies.active_in(caller.team_for(None)).await)
    else {
        return problem;
    };
    let named = named.and_then(|name| active.policy.contract(&name));
    let Some(example) = named.or_else(|| active.policy.contract("ACH-TXN-v1")).map(example) else {
        return problem;
    };
    problem.detail += &format!(". A valid body looks like {example}");
    problem.example = Some(Box::new(example));
    problem
}
