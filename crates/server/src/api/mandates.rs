//! Contract types, mandates and receipts. The tool door's own tools serve the same.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use doorward_gate::{Caller, Commitment, Error, MandateFilter, MandateView, Mandates, Receipt};
use doorward_policy::mandate::Contract;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::auth::{Actor, Bearer};
use crate::extract::{Body, Id, NoBody, Path, Query};
use crate::problem::Answer;
use crate::{App, Problem};

pub(crate) const QUICK_REFERENCE: &str = include_str!("../../assets/llms-agent.txt");
pub(crate) const FULL_REFERENCE: &str = include_str!("../../assets/llms.txt");

/// Far above what criteria or evidence may take, so that the refusal is the one that explains.
const MAX_BODY: usize = 1 << 20;

type Created = Result<(StatusCode, Json<MandateView>), Problem>;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Schemas {
    schemas: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Summary {
    contract_type: String,
    description: String,
}

/// A contract type.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Schema {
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Acting {
    /// Another agent on the caller's key, in place of the run's.
    agent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolNeeds {
    /// Whether a rule asks some calls of the tool for a `mandateId`.
    mandate_required: bool,
    contract_types: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct GatedTools {
    mandate_required: Vec<GatedTool>,
}

#[derive(Serialize, JsonSchema)]
struct GatedTool {
    agent: String,
    /// A regular expression for the tool's name.
    pattern: String,
}

pub(super) async fn quick_reference() -> &'static str {
    QUICK_REFERENCE
}

pub(super) async fn full_reference() -> &'static str {
    FULL_REFERENCE
}

pub(super) async fn schemas(State(app): State<Arc<App>>, _: Bearer) -> Answer<Schemas> {
    app.schemas().await.map(Json)
}

pub(super) async fn schema(
    State(app): State<Arc<App>>,
    _: Bearer,
    Path(name): Path<String>,
) -> Answer<Schema> {
    app.schema(&name).await.map(Json)
}

pub(super) async fn create(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    headers: HeaderMap,
    body: Result<Body<Commitment, MAX_BODY>, Problem>,
) -> Created {
    let agent = crate::agent_header::read(&headers)?;
    let wish = body.map(|Body { value, .. }| Commitment {
        agent: value.agent.or(agent.map(Into::into)),
        ..value
    });
    Ok((StatusCode::CREATED, Json(app.create_mandate(&caller, wish).await?)))
}

pub(super) async fn receipt(
    State(app): State<Arc<App>>,
    Actor(caller): Actor,
    Id(id): Id,
    body: Result<Body<Receipt, MAX_BODY>, Problem>,
) -> Created {
    let filed = app.file_receipt(&caller, id, body.map(|body| body.value)).await?;
    Ok((StatusCode::CREATED, Json(filed)))
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(filter): Query<MandateFilter>,
) -> Answer<Mandates> {
    Ok(Json(app.gate.mandates(&caller, filter).await?))
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
) -> Answer<MandateView> {
    Ok(Json(app.gate.mandate(&caller, id).await?))
}

pub(super) async fn cancel(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
    _: NoBody,
) -> Answer<MandateView> {
    Ok(Json(app.gate.cancel_mandate(&caller, id).await?))
}

pub(super) async fn tool_needs(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Path((id, tool)): Path<(Uuid, String)>,
    Query(Acting { agent }): Query<Acting>,
) -> Answer<ToolNeeds> {
    let (run, active) = (app.gate.run(&caller, id).await?, app.gate.active_policy().await?);
    let agent = agent.as_deref().or(run.agent());
    let agent = agent.ok_or_else(|| Problem::invalid("name the agent with `?agent=`"))?;
    caller.speaks_for(agent).map_err(Error::Refused)?;
    let needed = active.policy.contracts_needed(agent, &tool);
    let contract_types: Vec<_> = needed.into_iter().map(str::to_owned).collect();
    Ok(Json(ToolNeeds { mandate_required: !contract_types.is_empty(), contract_types }))
}

/// For wrappers that must know in advance, because they cannot wait for [`tool_needs`].
pub(super) async fn gated_tools(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
) -> Answer<GatedTools> {
    let (run, active) = (app.gate.run(&caller, id).await?, app.gate.active_policy().await?);
    let acting = active.policy.agents().filter(|agent| {
        run.agent().is_none_or(|own| own == &*agent.name) && caller.speaks_for(&agent.name).is_ok()
    });
    let gated = acting.flat_map(|agent| {
        let patterns = active.policy.gated_tools(agent).into_iter();
        patterns.map(|pattern| GatedTool { agent: agent.name.to_string(), pattern })
    });
    Ok(Json(GatedTools { mandate_required: gated.collect() }))
}

/// What the routes share with the tool `doorward_api`.
impl App {
    pub(crate) async fn schemas(&self) -> Result<Schemas, Problem> {
        let summary = |contract: &Contract| Summary {
            contract_type: contract.name.clone(),
            description: contract.description.clone(),
        };
        let active = self.gate.active_policy().await?;
        Ok(Schemas { schemas: active.policy.contracts().map(summary).collect() })
    }

    pub(crate) async fn schema(&self, name: &str) -> Result<Schema, Problem> {
        let active = self.gate.active_policy().await?;
        let unknown = Error::NotFound("contract type; GET /v1/schemas lists them");
        let contract = active.policy.contract(name).ok_or(unknown)?;
        let Contract { criteria, evidence, .. } = contract;
        Ok(Schema {
            contract_type: contract.name.clone(),
            description: contract.description.clone(),
            criteria: criteria.schema.clone(),
            evidence: evidence.schema.clone(),
            examples: json!({"criteria": criteria.example, "evidence": evidence.example}),
            checks: contract.checks().map(str::to_owned).collect(),
        })
    }

    /// `wish` may be the problem of a body that could not be read.
    pub(crate) async fn create_mandate(
        &self,
        caller: &Caller,
        wish: Result<Commitment, Problem>,
    ) -> Result<MandateView, Problem> {
        let (problem, named) = match wish {
            Err(problem) => (problem, None),
            Ok(wish) => match self.gate.create_mandate(caller, &wish).await {
                Ok(mandate) => return Ok(mandate),
                Err(error) => (error.into(), Some(wish.contract_type)),
            },
        };
        Err(self.exemplified(problem, named, Commitment::example).await)
    }

    pub(crate) async fn file_receipt(
        &self,
        caller: &Caller,
        id: Uuid,
        receipt: Result<Receipt, Problem>,
    ) -> Result<MandateView, Problem> {
        let problem = match receipt {
            Err(problem) => problem,
            Ok(receipt) => match self.gate.file_receipt(caller, id, receipt).await {
                Ok(mandate) => return Ok(mandate),
                Err(error) => error.into(),
            },
        };
        let named = self.gate.mandate(caller, id).await.ok().map(|it| it.contract_type);
        Err(self.exemplified(problem, named, Receipt::example).await)
    }

    /// Gives each refusal of a body one that would be accepted, for the `named` type if it exists.
    async fn exemplified(
        &self,
        mut problem: Problem,
        named: Option<String>,
        example: fn(&Contract) -> Value,
    ) -> Problem {
        let (400, Ok(active)) = (problem.status, self.gate.active_policy().await) else {
            return problem;
        };
        let named = named.and_then(|name| active.policy.contract(&name));
        let Some(example) = named.or_else(|| active.policy.contract("ACH-TXN-v1")).map(example)
        else {
            return problem;
        };
        problem.detail += &format!(". A valid body looks like {example}");
        problem.example = Some(Box::new(example));
        problem
    }
}
