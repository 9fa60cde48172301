//! Mandates on the tool door: `mandateId` in a gated tool's schema, and two tools to make one with.

use std::sync::Arc;

use doorward_gate::Caller;
use doorward_policy::{Policy, mandate};
use doorward_value::{Value, json};
use doorward_web::{Problem, extract};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::client::Client;
use super::own::OwnTools;
use super::wire;
use crate::Doors;
use crate::mandates::{self, FULL_REFERENCE, QUICK_REFERENCE};

const DISCOVER: &str = "doorward_discover";
const API: &str = "doorward_api";

const WORKFLOW: &str = "Make a request to Doorward, which records what you commit to and deliver. \
    When a tool needs a mandate:\n\
    1. GET /v1/schemas/{type}, if the refusal did not give the criteria\n\
    2. POST /v1/mandates {\"contractType\": TYPE, \"criteria\": {...}}\n\
    3. Call the tool again, with the answer's id as mandateId\n\
    4. POST /v1/mandates/{id}/receipts {\"evidence\": {...}}\n\
    More: GET /llms-agent.txt";

pub(super) struct MandateTools;

impl OwnTools for MandateTools {
    fn tools(&self, policy: &Policy, client: &Client) -> Vec<Value> {
        if !policy.asks_for_mandates(client.agent()) {
            return Vec::new();
        }
        let discover = json!({
            "name": DISCOVER,
            "description": "Learn how to create the mandate that some tools need, and which types there are.",
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": true},
        });
        let request = json!({
            "method": {"type": "string", "enum": ["GET", "POST"]},
            "path": {"type": "string", "description": "Such as /v1/mandates"},
            "body": {"type": "object", "additionalProperties": true},
        });
        let api = json!({
            "name": API,
            "description": WORKFLOW,
            "inputSchema": {"type": "object", "properties": request, "required": ["method", "path"]},
        });
        vec![discover, api]
    }

    fn serves(&self, policy: &Policy, client: &Client, name: &str) -> bool {
        [DISCOVER, API].contains(&name) && policy.asks_for_mandates(client.agent())
    }

    fn call<'a>(
        &'a self,
        doors: &'a Arc<Doors>,
        client: &'a Client,
        name: &'a str,
        arguments: &'a Value,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Value, Problem>> {
        Box::pin(async move {
            // The model must not inherit what a person's key could do.
            let caller = client.caller.as_agent(client.agent())?;
            let answer = if name == API {
                request(doors, &caller, arguments).await
            } else {
                let schemas =
                    json!(mandates::schemas(&doors.gate, &caller).await?)["schemas"].take();
                Ok(json!({"guide": QUICK_REFERENCE, "schemas": schemas}))
            };
            Ok(match answer {
                Ok(Value::String(text)) => json!({"content": [{"type": "text", "text": text}]}),
                Ok(answer) => json!({"content": [{"type": "text", "text": answer.to_string()}]}),
                Err(problem) => wire::tool_error(&json!(problem).to_string()),
            })
        })
    }

    fn amend(&self, policy: &Policy, client: &Client, definition: &mut Value) {
        let tool = definition["name"].as_str().unwrap_or_default();
        let types = policy.contracts_needed(client.agent(), tool).join(" and ");
        let schema = definition.get_mut("inputSchema").and_then(Value::as_object_mut);
        let Some(schema) = schema.filter(|_| !types.is_empty()) else { return };
        if let Value::Object(properties) = schema.get_or_insert("properties", || json!({})) {
            let description = format!(
                "The id of a mandate of type {types}, from {API}. Leave it out until you have one."
            );
            let property = json!({"type": "string", "description": description});
            properties.insert(mandate::ARGUMENT, property);
        }
    }
}

/// Serves the routes that concern mandates, and no others.
async fn request(doors: &Doors, caller: &Caller, given: &Value) -> Result<Value, Problem> {
    let method = given["method"].as_str().unwrap_or("GET").to_ascii_uppercase();
    let uri: axum::http::Uri =
        given["path"].as_str().unwrap_or_default().parse().unwrap_or_default();
    let parts: Vec<_> = uri.path().trim_matches('/').split('/').collect();
    let id = |text: &str| text.parse().map_err(|_| doorward_gate::Error::NotFound("mandate"));
    Ok(match (method.as_str(), parts.as_slice()) {
        ("GET", ["llms-agent.txt"]) => QUICK_REFERENCE.into(),
        ("GET", ["llms.txt"]) => FULL_REFERENCE.into(),
        ("GET", ["v1", "schemas"]) => json!(mandates::schemas(&doors.gate, caller).await?),
        ("GET", ["v1", "schemas", name]) => {
            json!(mandates::schema(&doors.gate, caller, name).await?)
        }
        ("GET", ["v1", "mandates"]) => {
            json!(doors.gate.mandates.list(caller, extract::query(&uri)?).await?)
        }
        ("GET", ["v1", "mandates", it]) => json!(doors.gate.mandates.get(caller, id(it)?).await?),
        ("POST", ["v1", "mandates"]) => {
            json!(mandates::create(&doors.gate, caller, body(given)).await?)
        }
        ("POST", ["v1", "mandates", it, "receipts"]) => {
            json!(mandates::file_receipt(&doors.gate, caller, id(it)?, body(given)).await?)
        }
        ("POST", ["v1", "mandates", it, "cancel"]) => {
            json!(doors.gate.mandates.cancel(caller, id(it)?).await?)
        }
        _ => {
            let why = format!("`{API}` makes no such request. {WORKFLOW}");
            return Err(Problem::new(404, "not_found", why));
        }
    })
}

/// Models often send the body as JSON text.
fn body<T: DeserializeOwned>(given: &Value) -> Result<T, Problem> {
    let text = given["body"].as_str().map_or_else(|| given["body"].to_string(), str::to_owned);
    extract::parse_body(text.as_bytes())
}
