//! Tells OAuth clients where to get a person's token (RFC 9728).

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use doorward_gate::{ActivePolicy, Error};
use doorward_policy::Oidc;
use doorward_value::{Value, json};

use crate::problem::Answer;
use crate::{Problem, Web, WebState};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
const MCP: &str = "/mcp";

/// MCP clients try the address for `/mcp` first, and then the one for the whole server.
pub fn routes<S: WebState>() -> Router<Arc<S>> {
    ["", MCP].into_iter().fold(Router::new(), |router, resource| {
        let describe = async move |State(web): State<Arc<S>>| metadata(&web, resource).await;
        router.route(&format!("{WELL_KNOWN}{resource}"), get(describe))
    })
}

async fn metadata(web: &Web, resource: &str) -> Answer<Value> {
    let active = web.gate.policies.active().await?;
    let oidc = for_agents(&active).ok_or(Error::NotFound("identity provider; use a key"))?;
    Ok(Json(json!({
        "resource": format!("{}{resource}", web.public_url),
        "resource_name": "Doorward",
        "authorization_servers": [oidc.issuer],
        "scopes_supported": oidc.scopes,
        "bearer_methods_supported": ["header"],
    })))
}

/// Points the refusal of a request's credential to the metadata.
pub async fn challenge(web: &Web, uri: &Uri, mut problem: Problem) -> Problem {
    if problem.status == StatusCode::UNAUTHORIZED
        && let Ok(active) = web.gate.policies.known().await
        && for_agents(&active).is_some()
    {
        let resource = if uri.path().starts_with(MCP) { MCP } else { "" };
        let error = if problem.code == "invalid_token" { r#"error="invalid_token", "# } else { "" };
        let challenge = format!(
            r#"Bearer {error}resource_metadata="{}{WELL_KNOWN}{resource}""#,
            web.public_url
        );
        problem.challenge = HeaderValue::try_from(challenge).ok().map(Box::new);
    }
    problem
}

/// The provider, if one of its tokens is all that a client needs.
fn for_agents(active: &ActivePolicy) -> Option<&Oidc> {
    active.policy.settings().oidc.as_ref().filter(|oidc| !oidc.agents.is_empty())
}
