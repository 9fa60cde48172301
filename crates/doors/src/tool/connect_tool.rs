//! The tool that stands in for a server's own until its person has connected an account. Without it, an
//! agent would see nothing of the server, and so would never ask.

use std::sync::Arc;

use doorward_policy::{Policy, Server};
use doorward_value::{Value, json};
use doorward_web::Problem;
use futures_util::future::BoxFuture;

use super::client::Client;
use super::own::OwnTools;
use super::{known_servers, short_names, wire};
use crate::Doors;

const NAME: &str = "doorward_connect";

pub(super) struct ConnectTool;

/// Its name for `server`, if the client could use that server's tools.
fn name_for(policy: &Policy, client: &Client, server: &Server) -> Option<String> {
    server.service()?;
    let is_wanted =
        policy.offers_tools_under(client.agent(), client.caller.person(), &server.prefix);
    is_wanted.then(|| short_names::listed(format!("{}{NAME}", server.prefix)))
}

pub(super) fn definition(policy: &Policy, client: &Client, server: &Server) -> Option<Value> {
    let description = format!(
        "The tools of `{}` appear once the person you work for has signed in to it. If you need them, \
         call this to learn what to ask of the person.",
        server.name
    );
    Some(json!({
        "name": name_for(policy, client, server)?,
        "description": description,
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": true},
    }))
}

impl OwnTools for ConnectTool {
    /// Whether it is listed depends on the person's accounts, which `lists` finds out.
    fn tools(&self, _: &Policy, _: &Client) -> Vec<Value> {
        Vec::new()
    }

    fn serves(&self, policy: &Policy, client: &Client, name: &str) -> bool {
        (name.ends_with(NAME) || short_names::may_be_one(name))
            && policy
                .servers()
                .iter()
                .any(|it| name_for(policy, client, it).as_deref() == Some(name))
    }

    fn call<'a>(
        &'a self,
        doors: &'a Arc<Doors>,
        client: &'a Client,
        name: &'a str,
        _: &'a Value,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Value, Problem>> {
        Box::pin(async move {
            let servers = known_servers(doors, client.run.team()).await?;
            let policy = &servers.active.policy;
            let upstream = servers
                .upstreams
                .iter()
                .find(|it| name_for(policy, client, &it.server).as_deref() == Some(name));
            let upstream = upstream.ok_or(doorward_gate::Error::NotFound("tool"))?;
            Ok(match upstream.shown_to_account(doors, client).await {
                Err(asking) => wire::tool_error(&asking.to_string()),
                Ok(None) => wire::tool_error("The server is unavailable. Try again shortly."),
                Ok(Some(_)) => {
                    let text = "No sign-in is needed now. If the server's tools do not appear, ask the person to restart this client.";
                    json!({"content": [{"type": "text", "text": text}]})
                }
            })
        })
    }
}
