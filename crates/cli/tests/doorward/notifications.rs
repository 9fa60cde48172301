//! Telling approvers of a held call.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::harness::*;
use crate::manual::Page;

/// A receiver that fails until it is told to work.
#[derive(Default)]
struct Receiver {
    works: AtomicBool,
    /// The path, whether it was accepted, the headers and the body of each request.
    seen: Mutex<Vec<(String, bool, Value, String)>>,
}

impl Receiver {
    async fn receive(
        State(this): State<Arc<Self>>,
        Path(path): Path<String>,
        headers: HeaderMap,
        body: String,
    ) -> StatusCode {
        let headers =
            headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok())).collect();
        let works = this.works.load(SeqCst);
        this.seen.lock().expect("no panic").push((path, works, headers, body));
        if works { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY }
    }

    fn wait_for(&self, path: &str, accepted: bool) -> (Value, String) {
        let found =
            || self.seen.lock().ok()?.iter().find(|it| it.0 == path && it.1 == accepted).cloned();
        let (_, _, headers, body) = eventually(path, found);
        (headers, body)
    }
}

#[test]
fn notifications_are_signed_retried_and_survive_a_crash() {
    let (runtime, receiver) = (tokio::runtime::Runtime::new().unwrap(), Arc::<Receiver>::default());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let routes = axum::Router::new().route("/{path}", axum::routing::post(Receiver::receive));
    runtime.spawn(axum::serve(listener, routes.with_state(receiver.clone())).into_future());

    let site = Site::new(&format!(
        "
roles: {{r: {{tools: ['*']}}}}
agents: {{a: {{role: r}}}}
rules: [{{name: all, action: require_approval}}]
notify:
  - {{url: 'http://{address}/hook', secret: {{env: HOOK_SECRET}}}}
  - {{url: {{env: SLACK_URL}}, format: slack}}"
    ));
    site.run("serve --listen 127.0.0.1:0").says(2, "HOOK_SECRET");
    let mut unusable = site.command("serve --listen 127.0.0.1:0");
    unusable
        .env("HOOK_SECRET", "open sesame!")
        .env("SLACK_URL", format!("http://{address}/slack-token"));
    Output::of(&mut unusable, "").says(2, "is not `whsec_` and base64");
    let secret = format!("whsec_{}", "c2VjcmV0".repeat(4));
    let serve = |secret: &str| {
        let mut command =
            site.command("serve --listen 127.0.0.1:0 --public-url https://gate.example");
        Server::start(
            command
                .env("HOOK_SECRET", secret)
                .env("SLACK_URL", format!("http://{address}/slack-token")),
        )
    };
    let (key, server) = (site.key(REQUESTER, "--agent a"), serve(&secret));
    let held = server.client(&key).open("a").check("<!channel>", json!({"account": "private"}));
    let (first_try, _) = receiver.wait_for("hook", false);
    eventually("both failures", || {
        (server.log().matches("will be retried").count() >= 2).then_some(())
    });
    assert!(!server.log().contains("slack-token"));
    drop(server);
    receiver.works.store(true, SeqCst);
    // The libraries take a secret without its prefix for the same one.
    let _server = serve(secret.trim_start_matches("whsec_"));

    let link = format!("https://gate.example/console/approvals/{}", text(&held["approvalId"]));
    let (headers, body) = receiver.wait_for("hook", true);
    assert_eq!(headers["webhook-id"], first_try["webhook-id"]);
    let variables = [("SECRET", &*secret), ("HEADERS", &headers.to_string()), ("BODY", &body)];
    assert_eq!(python("clients", "verify_webhook.py", &variables).trim(), link);
    let members = |message: &str| -> Vec<String> {
        let message: Value = message.parse().unwrap();
        [&message, &message["data"]]
            .iter()
            .flat_map(|it| it.as_object().unwrap().keys().cloned())
            .collect()
    };
    assert_eq!(members(&body), members(Page::read("docs/controls.md").block("json", 0)));
    let (_, slack) = receiver.wait_for("slack-token", true);
    let fallback = text(&slack.parse::<Value>().unwrap()["text"]);
    assert!(
        fallback.contains("&lt;!channel&gt;") && fallback.contains(&format!("<{link}|")),
        "{fallback}"
    );
    assert!(!body.contains("private") && !slack.contains("private"));
}
