//! The HTTP door as a tool of the tool door.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use doorward_policy::Policy;
use doorward_policy::http::host_name;
use doorward_value::{Map, Value, json};
use doorward_web::{Problem, extract};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use url::{Position, Url};

use super::call::HttpCall;
use super::refusal::HttpRefusal;
use super::{RequestTarget, Requester, headers};
use crate::Doors;
use crate::tool::{Client, OwnTools, refusal_of_tool, tool_error};

const NAME: &str = "http";

pub(crate) struct HttpTool;

/// The place is given as `url`, or in the parts that rules see.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct HttpToolArguments {
    method: Option<String>,
    url: Option<String>,
    host: Option<String>,
    path: Option<String>,
    query: Option<Map>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "json::value")]
    body: Option<Value>,
    mandate_id: Option<String>,
}

impl OwnTools for HttpTool {
    fn tools(&self, policy: &Policy, client: &Client) -> Vec<Value> {
        let granted = policy.agent(client.agent()).map(|agent| agent.requests().written());
        let Some(granted) = granted.filter(|it| !it.is_empty()) else { return Vec::new() };
        let mut properties = json!({
            "method": {"type": "string", "description": "By default, GET."},
            "url": {"type": "string", "description": "Such as https://docs.example/guide?page=2"},
            "headers": {"type": "object", "additionalProperties": {"type": "string"}},
            "body": {"description": "Text is sent as it is, and anything else as JSON."},
        });
        if policy.asks_for_mandates(client.agent()) {
            properties["mandateId"] =
                json!({"type": "string", "description": "If a rule asks for a mandate."});
        }
        vec![json!({
            "name": NAME,
            "description": format!(
                "Makes one HTTP request, and gives the status, headers and body. Credentials are \
                 added for you, and redirects are not followed. These are granted, where `*` stands \
                 for any text: {}",
                granted.join("; ")
            ),
            "inputSchema": {"type": "object", "properties": properties, "required": ["url"]},
        })]
    }

    fn serves(&self, policy: &Policy, client: &Client, name: &str) -> bool {
        name == NAME && policy.agent(client.agent()).is_some_and(|it| !it.requests().is_empty())
    }

    fn call<'a>(
        &'a self,
        doors: &'a Arc<Doors>,
        client: &'a Client,
        _: &'a str,
        arguments: &'a Value,
        idempotency_key: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Value, Problem>> {
        let requester =
            Requester::new(doors, client.caller.clone(), Some(client.agent().to_owned()));
        let output = async move {
            let arguments: HttpToolArguments =
                extract::parse_body(arguments.to_string().as_bytes())?;
            let (destination, request) = arguments.into_request()?;
            let mut call = HttpCall::read(requester, destination, request).await?;
            call.is_for_model = true;
            call.idempotency_key = idempotency_key.map(str::to_owned).or(call.idempotency_key);
            Ok(call.make().await?.extensions_mut().remove::<Value>().unwrap_or_default())
        };
        Box::pin(async {
            match output.await {
                Ok(output) => Ok(json!({
                    "content": [{"type": "text", "text": output.to_string()}],
                    "isError": output["status"].as_u64() >= Some(400),
                    "structuredContent": output,
                })),
                Err(HttpRefusal::Verdict(decision)) => Ok(refusal_of_tool(&decision)),
                Err(HttpRefusal::Problem(problem)) if problem.status == 401 => Err(problem),
                Err(HttpRefusal::Problem(problem)) => Ok(tool_error(&problem.detail)),
            }
        })
    }
}

impl HttpToolArguments {
    fn into_request(self) -> Result<(RequestTarget, Request), Problem> {
        let in_parts =
            self.host.map(|host| format!("https://{host}{}", self.path.unwrap_or_default()));
        let url = self.url.or(in_parts).and_then(|url| Url::parse(&url).ok());
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let no_url =
            || Problem::invalid("give `url` as https://HOST/PATH, with no user name or password");
        let mut url = url.ok_or_else(no_url)?;
        for (name, value) in self.query.iter().flatten() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            url.query_pairs_mut().append_pair(name, &value);
        }
        let destination = RequestTarget {
            host: host_name(url.authority()).ok_or_else(no_url)?,
            path_and_query: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            is_tls: url.scheme() == "https",
            is_fronted: false,
        };

        let method = self.method.unwrap_or_else(|| "GET".to_owned()).to_ascii_uppercase();
        let mandate = self.mandate_id.map(|id| (headers::MANDATE.to_owned(), id));
        let given = self.headers.into_iter().flatten().chain(mandate);
        let request = given
            .fold(Request::builder().method(method.as_str()), |request, (name, value)| {
                request.header(name, value)
            });
        let (body, kind) = match self.body {
            None | Some(Value::Null) => (String::new(), None),
            Some(Value::String(text)) => (text, None),
            Some(value) => (value.to_string(), Some(HeaderValue::from_static("application/json"))),
        };
        let malformed =
            |_| Problem::invalid("the method or a header has characters that HTTP cannot carry");
        let mut request = request.body(body.into()).map_err(malformed)?;
        let sent = request.headers_mut();
        sent.remove(header::CONTENT_LENGTH);
        sent.entry(header::USER_AGENT).or_insert(HeaderValue::from_static("Doorward"));
        if let Some(kind) = kind {
            sent.entry(header::CONTENT_TYPE).or_insert(kind);
        }
        Ok((destination, request))
    }
}
