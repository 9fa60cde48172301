//! Stand-ins and exact places at the model door.

use reqwest::Method;

use super::*;
use crate::provider::{Turn, chunk};

pub const ROUTES: [&str; 3] = ["chat/completions", "responses", "messages"];

impl World {
    fn send(&self, route: &str, mut body: Value) -> String {
        body["model"] = if route == "messages" { "deep" } else { "fast" }.into();
        let request = self.run.client.request(Method::POST, &format!("/v1/{route}"));
        let answer = request.body(body.to_string()).send().unwrap();
        assert_eq!(answer.status(), 200, "{:?}", answer.text());
        answer.text().unwrap()
    }

    /// Sends `prompt`, and gives the text or the tool's arguments that come back.
    pub fn ask(&self, route: &str, prompt: &str, stream: bool) -> String {
        let member = if route == "responses" { "input" } else { "messages" };
        let body = json!({member: [{"role": "user", "content": prompt}], "max_tokens": 9, "stream": stream});
        let answer = self.send(route, body);
        let places = [
            "/choices/0/message/content",
            "/choices/0/message/tool_calls/0/function/arguments",
            "/output/0/content/0/text",
            "/output/0/arguments",
            "/content/0/text",
            "/content/0/input",
            "/choices/0/delta/content",
            "/choices/0/delta/tool_calls/0/function/arguments",
            "/delta/text",
            "/delta/partial_json",
        ];
        let said = |event: Value| {
            let delta = event.get("delta").filter(|it| it.is_string());
            let part = places
                .iter()
                .find_map(|it| event.pointer(it).filter(|it| !it.is_null()))
                .or(delta)?;
            Some(part.as_str().map_or_else(|| part.to_string(), str::to_owned))
        };
        events(&answer).filter_map(said).collect()
    }

    /// The text of the last prompt, as the provider got it.
    pub fn last_prompt(&self) -> String {
        let request = self.provider.seen().pop().unwrap().json();
        text(&request.get("input").unwrap_or(&request["messages"])[0]["content"])
    }

    fn sent(&self, route: &str, body: Value) -> String {
        self.send(route, body);
        self.provider.seen().pop().unwrap().body
    }
}

fn events(answer: &str) -> impl Iterator<Item = Value> {
    answer.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok())
}

#[test]
fn what_a_model_writes_in_a_call_reaches_the_agent_as_written() {
    let world = World::new("redact: [{detect: email}, project-nightjar]");
    let jwt = format!("eyJ{0}.eyJ{0}.{0}", "aB3dE6gH9k".repeat(2));
    let file = format!(
        "postgres://postgres:postgres@localhost/test {jwt} AKIA{} {ADDRESS}",
        "IOSFODNN7EXAMPLE"
    );
    for (route, stream) in ROUTES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let written = |name| json!({"content": file, "name": name});
        world.provider.plays([Turn::call("write", written("project-nightjar"))]);
        assert_eq!(world.ask(route, "go", stream), written("[REDACTED]").to_string());
    }
    world.assert_keeps_none_of(&[&jwt, ":postgres@", ADDRESS]);
}

#[test]
fn a_value_is_restored_into_an_answer_only_if_the_agent_sent_it() {
    let world = World::new("");
    let from_server = world.read_from("a", &token());
    world.ask("messages", &format!("db://app:{PASSWORD}@db"), false);
    let from_agent = stand_ins(&world.last_prompt())[0].to_owned();
    world.provider.plays([Turn::say(&format!("{from_agent} and {from_server}"))]);
    let answer = world.ask("responses", &from_server, true);
    assert_eq!(answer, format!("{PASSWORD} and {from_server}"));
    // The agent sends the answer back, where the password has no label.
    world.ask("responses", &answer, false);
    assert_eq!(world.last_prompt(), format!("{from_agent} and {from_server}"));
    world.assert_keeps_none_of(&[PASSWORD, &token()]);
}

#[test]
fn a_tool_call_that_carries_what_a_model_was_not_shown_is_denied() {
    let world = World::new("redact: [{regex: 'C-[0-9]{4}'}]");
    world.ask("messages", "refund C-1234", false);
    let customer = world.last_prompt().replace("refund ", "");
    assert_eq!(
        world.run.verdict("refund", json!({"customer": customer})),
        format!("deny {REFUSED}")
    );
}

#[test]
fn personal_data_is_kept_only_from_whom_the_policy_says() {
    let world = World::new("redact: [{detect: email, where: [model]}]");
    assert_eq!(world.read_from("a", ADDRESS), ADDRESS);
    world.ask("messages", &format!("{ADDRESS} {CARD}"), false);
    assert_eq!(world.last_prompt()[19..], format!(" {CARD}"));
    assert!(world.site.stores(ADDRESS) && !world.site.stores(CARD));
}

#[test]
fn what_a_provider_has_to_use_reaches_it() {
    let world = World::new("");
    let link = format!(
        "https://a.example/b.png?X-Amz-Credential=AKIA{}%2F1&sig={}",
        "0123456789ABCDEF",
        "aB3dE6gH9k".repeat(4)
    );
    let user = |part: Value| json!([{"role": "user", "content": [part]}]);
    for (route, body) in [
        (
            "chat/completions",
            json!({"messages": user(json!({"type": "image_url", "image_url": {"url": link}}))}),
        ),
        ("responses", json!({"input": user(json!({"type": "input_image", "image_url": link}))})),
        (
            "messages",
            json!({"messages": user(json!({"type": "image", "source": {"type": "url", "url": link}}))}),
        ),
    ] {
        assert!(world.sent(route, body).contains(&link), "{route}");
    }
    let tool = json!({"type": "mcp", "server_label": "a", "server_url": "https://a.example", "authorization": token()});
    assert!(world.sent("responses", json!({"input": "hi", "tools": [tool]})).contains(&token()));
    let server = json!({"type": "url", "name": "a", "url": "https://a.example", "authorization_token": token()});
    assert!(
        world.sent("messages", json!({"messages": [], "mcp_servers": [server]})).contains(&token())
    );
    assert!(!world.site.stores(&token()) && !world.site.stores(&link));
}

#[test]
fn only_an_exact_place_is_exempt() {
    let world = World::new("");
    let (secret, thought) =
        (token(), |text: &str| json!({"type": "thinking", "thinking": text, "signature": "c2ln"}));
    let says = |role: &str, part: Value| json!([{"role": role, "content": [part]}]);
    for body in [
        json!({"type": "thinking_delta", "messages": says("user", json!({"type": "text", "text": secret}))}),
        json!({"messages": says("user", thought(&secret))}),
        json!({"messages": [], "extra": {"id": secret, "signature": secret, "type": "base64", "data": secret}}),
        json!({"messages": [], "extra": {secret.clone(): 1, "thought": thought(&secret)}}),
        json!({"messages": says("assistant", json!({"type": "tool_use", "id": "1", "name": "a", "input": thought(&secret)}))}),
    ] {
        assert!(!world.sent("messages", body.clone()).contains(&secret), "{body}");
    }
    assert!(
        world
            .sent("messages", json!({"messages": says("assistant", thought(&secret))}))
            .contains(&secret)
    );
}

#[test]
fn text_in_an_unknown_field_of_a_stream_is_masked_however_it_is_cut() {
    let world = World::new("");
    type Delta = fn(&str) -> Value;
    let shapes: [(&str, Delta); 2] = [
        (
            "/reasoning_details/0/text",
            |it| json!({"reasoning_details": [{"type": "reasoning.text", "text": it, "format": "unknown", "index": 0}]}),
        ),
        ("/notes/aside", |it| json!({"notes": {"aside": it}})),
    ];
    for (place, delta) in shapes {
        world.provider.plays([Turn::raw(move |wire| {
            wire.stream();
            for piece in format!("use {} gh", token()).as_bytes().chunks(7) {
                wire.event(&chunk(delta(str::from_utf8(piece).unwrap()), None));
            }
            wire.event(&chunk(json!({}), Some("stop")));
            wire.event(&"[DONE]".into());
        })]);
        let answer = world.send("chat/completions", json!({"messages": [], "stream": true}));
        let piece = |event: Value| Some(text(event["choices"][0]["delta"].pointer(place)?));
        let whole: String = events(&answer).filter_map(piece).collect();
        assert_eq!(whole, format!("use {} gh", stand_ins(&whole)[0]));
    }
}
