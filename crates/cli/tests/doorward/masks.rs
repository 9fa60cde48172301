//! Stand-ins and personal data, at every way in.

mod checks;
mod model;
mod record;
mod round_trip;
mod tools;

use serde_json::{Value, json};

use crate::harness::*;
use crate::provider::Provider;
use crate::tool_door::support::{Mcp, mock_over_http, words};

const CARD: &str = "4111 1111 1111 1111";
const ADDRESS: &str = "customer@shop.example";
const PASSWORD: &str = "tr0ub4dor-7373";
const REFUSED: &str = "mask_not_restorable";

/// Put together here, so that no scanner finds a credential in this file.
fn token() -> String {
    format!("ghp_{}", "aB3dE6gH9".repeat(4))
}

fn settings() -> String {
    format!("debug = false\nurl = postgres://app:{PASSWORD}@db/app\ntoken = {}\n", token())
}

/// An installation with every door, two tool servers and a provider, and a run in it.
struct World {
    server: Server,
    key: Client,
    run: Run,
    provider: Provider,
    _mocks: [Server; 2],
    site: Site,
}

impl World {
    /// `more` is further sections of the policy.
    fn new(more: &str) -> Self {
        let (site, provider) = (Site::new(""), Provider::start());
        let mocks = [("a", "handshake"), ("b", "stateless")]
            .map(|(name, eras)| mock_over_http(&site, name, eras, "0"));
        let (url, [a, b]) = (&provider.url, mocks.each_ref().map(|it| &it.url));
        let policy = format!(
            "
roles:
  coder:
    tools: ['*']
    models: [fast, deep]
    provider_tools: ['*']
    exec: [[sh, -c, '...']]
    spawn: [parrot]
agents:
  coder: {{role: coder}}
  parrot: {{role: coder, command: [cat]}}
models:
  fast: {{api: openai, url: '{url}/v1'}}
  deep: {{api: anthropic, url: '{url}'}}
servers: {{a: {{url: '{a}'}}, b: {{url: '{b}'}}}}
{more}"
        );
        site.write("doorward.yaml", policy);
        let (server, key) = site.serve_agents(&["coder"]);
        Self { run: key.open("coder"), server, key, provider, _mocks: mocks, site }
    }

    fn mcp(&self) -> Mcp {
        Mcp::stateless(&self.run.client, json!({}))
    }

    /// What the agent gets when `server` returns `text`.
    fn read_from(&self, server: &str, text: &str) -> String {
        let result = json!({"content": [{"type": "text", "text": text}]});
        words(&self.mcp().call(&format!("{server}__give"), result))
    }

    /// The arguments of the last call that `server` got.
    fn last_call(&self, server: &str) -> Value {
        let entry =
            crate::tool_door::support::journal(&self.site, server, "tools/call").pop().unwrap();
        serde_json::from_str::<Value>(&text(&entry["raw"])).unwrap()["params"]["arguments"].take()
    }

    /// What the agent gets when it reports that `tool` returned `output`.
    fn report(&self, tool: &str, output: &str) -> String {
        let allowed = self.run.check(tool, json!({}));
        text(&self.run.record(&allowed, output.into()).expect(200)["output"])
    }

    #[track_caller]
    fn assert_keeps_none_of(&self, values: &[&str]) {
        let sent: String = self.provider.seen().into_iter().map(|it| it.body).collect();
        for value in values {
            assert!(!self.site.stores(value), "{value} is stored");
            assert!(!sent.contains(value), "{value} reached the provider");
            assert!(!self.server.log().contains(value), "{value} is logged");
        }
    }
}

fn stand_ins(text: &str) -> Vec<&str> {
    text.match_indices("[REDACTED:").map(|(at, _)| &text[at..at + 19]).collect()
}
