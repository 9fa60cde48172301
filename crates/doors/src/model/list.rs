//! The models that an agent may call, in one shape that both providers' SDKs read.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use doorward_policy::Policy;
use doorward_policy::model::Api;
use doorward_value::{Value, json};
use doorward_web::auth::Bearer;
use doorward_web::extract::Path;
use doorward_web::{Problem, agent_header};

use super::credentials::OwnCredential;
use super::refusal::ModelError;
use crate::Doors;

pub(super) async fn all(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    let (mut head, _) = request.into_parts();
    let list = asking(&doors, &mut head).await.map(|(policy, agent)| {
        let names = policy.models_of(&agent, api(&head));
        json!({
            "object": "list", "data": names.iter().map(|name| entry(name)).collect::<Vec<_>>(),
            "has_more": false, "first_id": names.first(), "last_id": names.last(),
        })
    });
    answer(&head, list)
}

pub(super) async fn one(State(doors): State<Arc<Doors>>, request: Request) -> Response {
    let (mut head, _) = request.into_parts();
    let model = async {
        let (policy, agent) = asking(&doors, &mut head).await?;
        let Path(name) = Path::<String>::from_request_parts(&mut head, &doors).await?;
        policy.offers_model(&agent, &name, api(&head)).then(|| entry(&name)).ok_or_else(|| {
            ModelError::new(404, "model_not_found", "no such model; `GET /v1/models` lists yours")
        })
    };
    let model = model.await;
    answer(&head, model)
}

/// The policy in force, and the agent whose models are asked for.
async fn asking(doors: &Arc<Doors>, head: &mut Parts) -> Result<(Arc<Policy>, String), ModelError> {
    OwnCredential::take_from(head);
    let Bearer(caller) = Bearer::from_request_parts(head, doors).await?;
    let agent = agent_header::read(&head.headers)?.or(caller.only_agent());
    let agent = agent.ok_or_else(|| {
        Problem::invalid(format!("name an agent in the header `{}`", agent_header::NAME))
    })?;
    let policy = &doors.gate.policies.active_for(agent).await?.policy;
    let admitted =
        caller.may_open(policy, agent).and_then(|()| policy.admits(agent, caller.person()));
    admitted
        .map_err(|objection| ModelError::new(403, objection.code.as_str(), &*objection.reason))?;
    Ok((policy.clone(), agent.to_owned()))
}

fn api(head: &Parts) -> Api {
    if head.headers.contains_key("anthropic-version") { Api::Anthropic } else { Api::OpenAi }
}

fn entry(name: &str) -> Value {
    json!({
        "id": name, "object": "model", "created": 0, "owned_by": "doorward",
        "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z",
    })
}

fn answer(head: &Parts, outcome: Result<Value, ModelError>) -> Response {
    outcome.map(Json).map_err(|refusal| refusal.response(api(head))).into_response()
}
