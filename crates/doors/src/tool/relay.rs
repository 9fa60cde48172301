//! `doorward mcp`: carries a stdio client's messages to the door, and the door's back. It decides nothing.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use doorward_gate::task;
use doorward_value::{Value, json};
use doorward_web::extract::MAX_BODY;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::endpoint::{McpEndpoint, Messages};
use super::headers::{self, Mirrors};
use super::upstream::line;
use super::wire::{self, code, meta};

/// How long the requests in flight have to finish once the input has ended.
const LINGER: Duration = Duration::from_secs(30);

struct StdioRelay {
    door: McpEndpoint,
    /// Whole lines are queued, so that a request which is cancelled cannot leave half of one.
    output: mpsc::Sender<Vec<u8>>,
    /// By tool. A stdio client knows nothing of the headers that its arguments need.
    mirrors: Mutex<HashMap<String, Mirrors>>,
    /// The client sees only the names that start with this, and without it.
    prefix: String,
}

/// Relays between standard input and output and the door at `url`, until the input ends.
pub async fn run(url: &str, key: &str, agent: Option<&str>, prefix: String) -> io::Result<()> {
    let door = McpEndpoint::new(url, false).map_err(io::Error::other)?;
    let header = |text: &str| HeaderValue::from_bytes(text.as_bytes()).map_err(io::Error::other);
    door.headers.lock().insert(AUTHORIZATION, header(&format!("Bearer {key}"))?);
    if let Some(agent) = agent {
        door.headers.lock().insert("doorward-agent", header(agent)?);
    }
    let (output, mut lines) = mpsc::channel::<Vec<u8>>(16);
    let writing = task::spawn(async move {
        let mut stdout = tokio::io::stdout();
        while let Some(line) = lines.recv().await {
            stdout.write_all(&line).await?;
            stdout.flush().await?;
        }
        Ok(())
    });
    let relay = Arc::new(StdioRelay { door, output, mirrors: Mutex::default(), prefix });
    let (mut input, mut requests, mut streams) =
        (BufReader::new(tokio::io::stdin()), JoinSet::new(), JoinSet::new());
    let mut stateless = HashMap::<String, AbortHandle>::new();
    while let Some(bytes) = line(&mut input, MAX_BODY).await {
        if bytes.len() > MAX_BODY && !bytes.ends_with(b"\n") {
            while line(&mut input, MAX_BODY).await.is_some_and(|rest| !rest.ends_with(b"\n")) {}
            // Its id may lie in the part that was dropped.
            let why = format!("a message is limited to {} MiB", MAX_BODY >> 20);
            let refusal = Err(wire::error(code::INVALID_REQUEST, why));
            relay.write(&wire::response(&Value::Null, &refusal)).await;
            continue;
        } else if bytes.trim_ascii().is_empty() {
            continue;
        }
        while requests.try_join_next().or_else(|| streams.try_join_next()).is_some() {}
        stateless.retain(|_, request| !request.is_finished());
        // The bytes go on as they came, so the door is the one to refuse what is not JSON.
        let message: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let (id, is_stateless) =
            (message["id"].to_string(), message["params"]["_meta"][meta::VERSION].is_string());
        let cancelled = (message["method"] == wire::CANCELLED)
            .then(|| message["params"]["requestId"].to_string());
        if let Some(request) = cancelled.and_then(|id| stateless.remove(&id)) {
            request.abort();
        } else if message["method"] == "initialize" || message["id"].is_null() {
            // Later messages depend on these, so they go in order.
            let begins = message["method"] == "notifications/initialized";
            relay.clone().forward(message, bytes).await;
            if begins {
                streams.spawn(relay.clone().follow_session());
            }
        } else {
            let tasks = if message["method"] == "subscriptions/listen" {
                &mut streams
            } else {
                &mut requests
            };
            let request = tasks.spawn(relay.clone().forward(message, bytes));
            stateless.extend(is_stateless.then_some((id, request)));
        }
    }
    let _ =
        tokio::time::timeout(LINGER, async { while requests.join_next().await.is_some() {} }).await;
    relay.door.leave().await;
    drop((relay, requests, streams));
    writing.await?
}

impl StdioRelay {
    async fn forward(self: Arc<Self>, mut message: Value, mut bytes: Vec<u8>) {
        let place = match message["method"].as_str().filter(|_| !self.prefix.is_empty()) {
            Some("tools/call" | "prompts/get") => Some("/params/name"),
            Some("completion/complete") => Some("/params/ref/name"),
            _ => None,
        };
        if let Some(Value::String(name)) = place.and_then(|place| message.pointer_mut(place)) {
            name.insert_str(0, &self.prefix);
            bytes = wire::encode(&message);
        }
        if let Err(why) = self.exchange(&message, bytes).await
            && message.get("method").is_some()
            && let Some(id) = message.get("id")
        {
            let error = wire::error(code::INTERNAL, format!("Doorward gave no answer: {why}"));
            self.write(&wire::response(id, &Err(error))).await;
        }
    }

    async fn exchange(&self, message: &Value, bytes: Vec<u8>) -> Result<(), String> {
        let is_handshake = message["method"] == "initialize";
        if is_handshake {
            self.door.headers.lock().remove(headers::SESSION);
        }
        if let Some(tool) =
            message["params"]["name"].as_str().filter(|_| message["method"] == "tools/call")
            && message["params"]["_meta"][meta::VERSION].is_string()
            && !self.mirrors.lock().contains_key(tool)
        {
            let params = json!({"_meta": message["params"]["_meta"]});
            let list = json!(wire::request(0, "tools/list", &params));
            if let Ok(Some((answer, _))) = self.post(&list, wire::encode(&list)).await?.next().await
            {
                self.learn(&answer);
            }
        }
        let mut answer = self.post(message, bytes).await?;
        let status = answer.status();
        while let Some((mut reply, _)) =
            answer.next().await.map_err(|why| format!("{status}: {why}"))?
        {
            if reply["jsonrpc"] != "2.0" {
                return Err(format!("{status}: {}", reply["detail"].as_str().unwrap_or_default()));
            }
            if let Some(version) =
                reply["result"]["protocolVersion"].as_str().filter(|_| is_handshake)
            {
                let mut settled = self.door.headers.lock();
                settled.insert(headers::VERSION, headers::encode(version));
                settled.extend(answer.session().map(|id| (headers::SESSION, id)));
            }
            self.learn(&reply);
            self.narrow(&message["method"], &mut reply);
            self.write(&reply).await;
        }
        if status.is_server_error() { Err(status.to_string()) } else { Ok(()) }
    }

    async fn post(&self, message: &Value, bytes: Vec<u8>) -> Result<Messages, String> {
        let params = &message["params"];
        let dress = |all: &mut HeaderMap| {
            if let Some((version, method)) =
                params["_meta"][meta::VERSION].as_str().zip(message["method"].as_str())
            {
                all.insert(headers::VERSION, headers::encode(version));
                let mirrors =
                    params["name"].as_str().and_then(|tool| self.mirrors.lock().get(tool).cloned());
                mirrors.unwrap_or_default().write(method, params, all);
            }
        };
        self.door.send(Method::POST, Some(bytes), dress).await
    }

    fn learn(&self, reply: &Value) {
        let tools = reply["result"]["tools"].as_array().into_iter().flatten();
        let mirrors =
            tools.filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), Mirrors::of(tool))));
        self.mirrors.lock().extend(mirrors);
    }

    fn narrow(&self, method: &Value, reply: &mut Value) {
        let list = match method.as_str() {
            Some("tools/list") => reply.pointer_mut("/result/tools"),
            Some("prompts/list") => reply.pointer_mut("/result/prompts"),
            _ => None,
        };
        let Some(Value::Array(items)) = list else { return };
        items.retain_mut(|item| {
            let own = item["name"].as_str().and_then(|name| name.strip_prefix(&self.prefix));
            own.map(Value::from).map(|own| item["name"] = own).is_some()
        });
    }

    /// A session outlasts a restart of the server, so its stream is opened again.
    async fn follow_session(self: Arc<Self>) {
        loop {
            match self.door.send(Method::GET, None, |_| ()).await {
                Ok(stream)
                    if stream.status().is_client_error()
                        && stream.status() != StatusCode::TOO_MANY_REQUESTS =>
                {
                    return;
                }
                Ok(mut stream) if stream.is_stream() => {
                    while let Ok(Some((message, _))) = stream.next().await {
                        self.write(&message).await;
                    }
                }
                _ => {}
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn write(&self, message: &(impl serde::Serialize + Sync)) {
        let mut line = wire::encode(message);
        line.push(b'\n');
        // A client that has closed the output closes the input too, which ends the relay.
        let _ = self.output.send(line).await;
    }
}
