//! A client of the HTTP API.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::Server;

pub fn http() -> &'static reqwest::blocking::Client {
    static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
        doorward_store::tls_provider();
        let builder = reqwest::blocking::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        builder.timeout(Duration::from_mins(1)).build().expect("a client")
    });
    &CLIENT
}

/// A server's address and a key.
#[derive(Clone)]
pub struct Client {
    pub url: String,
    pub key: String,
}

impl Client {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http().request(method, format!("{}{path}", self.url)).bearer_auth(&self.key)
    }

    pub fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path))
    }

    /// `body` is JSON, or text that is sent as it is.
    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        Answer::to(
            self.request(Method::POST, path)
                .header("content-type", "application/json")
                .body(body.to_string()),
        )
    }

    pub fn open(&self, agent: &str) -> Run {
        self.open_with(json!({"agent": agent}))
    }

    pub fn open_with(&self, brief: Value) -> Run {
        let opened = self.post("/v1/runs", brief).expect(201);
        Run {
            id: text(&opened["id"]),
            client: Self { url: self.url.clone(), key: text(&opened["token"]) },
        }
    }

    /// Decides the approval that holds `held`.
    pub fn decide(&self, held: &Value, decision: &str) -> Answer {
        let path = format!("/v1/approvals/{}/decision", text(&held["approvalId"]));
        self.post(&path, json!({"decision": decision, "reason": "as discussed"}))
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}")).to_owned()
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// Text that is not JSON comes as a string.
    pub body: Value,
}

impl Answer {
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().expect("the server answers");
        let (status, body) = (response.status().as_u16(), response.text().expect("a body"));
        Self { status, body: serde_json::from_str(&body).unwrap_or(body.into()) }
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }
}

/// An open run, and a client with its token.
#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub client: Client,
}

impl Run {
    /// The same run, through another server of the installation.
    pub fn on(&self, server: &Server) -> Self {
        Self { id: self.id.clone(), client: server.client(&self.client.key) }
    }

    pub fn path(&self, action: &str) -> String {
        format!("/v1/runs/{}/{action}", self.id)
    }

    #[track_caller]
    pub fn check(&self, tool: &str, args: Value) -> Value {
        self.client.post(&self.path("check"), json!({"tool": tool, "args": args})).expect(200)
    }

    /// The verdict, and the code after it unless the call is allowed.
    #[track_caller]
    pub fn verdict(&self, tool: &str, args: Value) -> String {
        let decision = self.check(tool, args);
        [&decision["verdict"], &decision["code"]]
            .iter()
            .filter_map(|it| it.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn record(&self, decision: &Value, output: Value) -> Answer {
        self.client
            .post(&self.path("record"), json!({"callId": decision["callId"], "output": output}))
    }

    pub fn close(&self) {
        self.client.post(&self.path("close"), "").expect(200);
    }

    /// The first page of its events.
    pub fn events(&self) -> Vec<Value> {
        serde_json::from_value(self.client.get(&self.path("events")).expect(200)["events"].take())
            .expect("a list")
    }
}

/// `decision` as a repeat of its idempotency key gets it.
pub fn repeated(decision: &Value) -> Value {
    let mut decision = decision.clone();
    decision["repeated"] = true.into();
    decision
}
