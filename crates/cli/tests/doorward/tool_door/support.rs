//! A door in front of `tests/mcp/mock.mjs`, and a client of it in either era.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Command;

use base64::prelude::*;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

pub use self::Transport::*;
use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Http,
    Stdio,
}

/// A server's name, the eras that it speaks, and how it is reached.
pub type Mock = (&'static str, &'static str, Transport);

pub const EVERY_KIND: [Mock; 4] = [
    ("a", "handshake", Http),
    ("b", "handshake", Stdio),
    ("c", "stateless", Http),
    ("d", "stateless", Stdio),
];

pub const GRANTS: &str = "
roles:
  support:
    tools: ['*_email', '*pay', '*give', '*ask', '*slow', '*fail', '*whoami', '*announce', '*crash', '*breed', '*extra*']
    prompts: ['*greet']
    resources: ['*://open/*']
  none: {}
agents: {helpdesk: {role: support}, idle: {role: none}}
# The mocks keep their journals here.
sandbox: {write: [.]}
";

pub fn mock_command(name: &str, eras: &str) -> Value {
    json!(["node", repository("tests/mcp/mock.mjs"), name, eras])
}

pub fn mock_over_http(site: &Site, name: &str, eras: &str, port: &str) -> Server {
    let mut command = Command::new("node");
    command.arg(repository("tests/mcp/mock.mjs")).args([name, eras, port]);
    Server::start(command.current_dir(site.path(".")))
}

pub struct Door {
    pub server: Server,
    pub agent: Client,
    pub mocks: BTreeMap<&'static str, Server>,
    pub site: Site,
}

impl Door {
    /// `more` is further sections of the policy.
    pub fn open(mocks: &[Mock], more: &str) -> Self {
        let (site, mut servers, mut running) = (Site::new(""), json!({}), BTreeMap::new());
        for &(name, eras, transport) in mocks {
            servers[name] = if transport == Http {
                json!({"url": running.entry(name).or_insert(mock_over_http(&site, name, eras, "0")).url})
            } else {
                json!({"command": mock_command(name, eras)})
            };
        }
        site.write("doorward.yaml", format!("{GRANTS}servers: {servers}\n{more}"));
        let (server, agent) = site.serve_agents(&["helpdesk"]);
        Self { server, agent, mocks: running, site }
    }

    /// One of each era, neither of which takes questions.
    pub fn clients(&self) -> [Mcp; 2] {
        [Mcp::handshake, Mcp::stateless].map(|connect| connect(&self.agent, json!({})))
    }

    pub fn other_agent(&self) -> Client {
        self.server.client(&self.site.key("colleague@example.com", "--agent helpdesk"))
    }

    pub fn admin(&self) -> Client {
        self.server.client(&self.site.key("approver@example.com", "--admin"))
    }

    /// The `tools/call` messages that a mock has received, as they came.
    pub fn calls(&self, mock: &str) -> Vec<String> {
        journal(&self.site, mock, "tools/call").iter().map(|entry| text(&entry["raw"])).collect()
    }

    pub fn results(&self) -> Vec<Value> {
        self.site.events().into_iter().filter(|event| event["type"] == "result").collect()
    }
}

pub fn journal(site: &Site, mock: &str, method: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(site.path(&format!("{mock}.journal"))).unwrap_or_default();
    let entries = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries.filter(|entry| entry["method"] == method).collect()
}

/// The messages of one HTTP answer, as they come.
pub type Messages = Box<dyn Iterator<Item = Value> + Send>;

#[derive(Clone)]
pub struct Mcp {
    pub client: Client,
    pub version: &'static str,
    pub capabilities: Value,
    /// Absent in the stateless era.
    pub session: Option<String>,
}

impl Mcp {
    pub fn stateless(client: &Client, capabilities: Value) -> Self {
        Self { client: client.clone(), version: "2026-07-28", capabilities, session: None }
    }

    pub fn handshake(client: &Client, capabilities: Value) -> Self {
        Self::handshake_in("2025-11-25", client, capabilities)
    }

    pub fn handshake_in(version: &'static str, client: &Client, capabilities: Value) -> Self {
        let params = json!({"protocolVersion": version, "capabilities": capabilities});
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let answer = client.request(Method::POST, "/mcp").json(&hello).send().expect("an answer");
        let session = answer.headers()["mcp-session-id"].to_str().ok().map(str::to_owned);
        assert_eq!(answer.json::<Value>().expect("JSON")["result"]["protocolVersion"], version);
        Self { client: client.clone(), version, capabilities, session }
    }

    pub fn http(&self, method: Method) -> RequestBuilder {
        let request =
            self.client.request(method, "/mcp").header("mcp-protocol-version", self.version);
        self.session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub fn post(&self) -> RequestBuilder {
        self.http(Method::POST).header("accept", "application/json, text/event-stream")
    }

    pub fn message(&self, method: &str, mut params: Value) -> Value {
        if self.session.is_none() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = self.version.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                self.capabilities.clone();
        }
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    }

    pub fn send(&self, method: &str, params: Value) -> RequestBuilder {
        let name = params.get("name").unwrap_or(&params["uri"]);
        let repeated = [("mcp-name", name), ("mcp-param-to", &params["arguments"]["to"])];
        let mut request = self.post().header("mcp-method", method);
        for (header, value) in
            repeated.iter().filter_map(|(it, value)| Some((*it, value.as_str()?)))
        {
            request =
                request.header(header, format!("=?base64?{}?=", BASE64_STANDARD.encode(value)));
        }
        request.json(&self.message(method, params))
    }

    pub fn start(&self, method: &str, params: Value) -> Messages {
        messages(self.send(method, params))
    }

    /// Starts a call that asks for progress.
    pub fn start_call(&self, tool: &str, arguments: Value) -> Messages {
        self.start(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "mine"}}),
        )
    }

    pub fn request(&self, method: &str, params: Value) -> Value {
        self.start(method, params).last().expect("a response")
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// One member of each item of a list.
    pub fn list(&self, what: &str, member: &str) -> Vec<String> {
        let list = self.request(&format!("{what}/list"), json!({}));
        list["result"][what]
            .as_array()
            .expect("a list")
            .iter()
            .map(|it| text(&it[member]))
            .collect()
    }

    /// Sends a notification or a response.
    pub fn tell(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        Answer::to(self.post().json(&message)).expect(202);
    }

    /// The session's own stream.
    pub fn follow(&self) -> Messages {
        messages(self.http(Method::GET))
    }
}

pub fn messages(request: RequestBuilder) -> Messages {
    let lines = BufReader::new(request.send().expect("an answer")).lines().map_while(Result::ok);
    Box::new(lines.filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok()))
}

#[track_caller]
pub fn words(response: &Value) -> String {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}")).into()
}

pub fn decision(response: &Value) -> &Value {
    let holder = response.get("error").map_or(&response["result"]["_meta"], |error| &error["data"]);
    &holder["doorward/decision"]
}

/// The code of a refusal.
#[track_caller]
pub fn code(response: &Value) -> String {
    assert!(response["result"]["isError"] == true || response.get("error").is_some(), "{response}");
    decision(response)["code"].as_str().unwrap_or_else(|| panic!("{response}")).into()
}
