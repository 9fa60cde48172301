//! Streams pass as they come, and end well whoever ends them.

use std::io::{BufRead, BufReader};
use std::sync::mpsc;

use super::budgets::ONE_CALL;
use super::*;

/// The data of each event, as it arrives.
fn open(client: &Client, path: &str, body: Value) -> impl Iterator<Item = String> + use<> {
    let answer = send(
        client.request(Method::POST, path).body(with(body, json!({"stream": true})).to_string()),
    );
    assert_eq!(answer.status(), 200);
    let lines = BufReader::new(answer).lines().map(|line| line.expect("a whole stream"));
    lines.filter_map(|line| line.strip_prefix("data: ").map(str::to_owned))
}

fn word(n: usize) -> Value {
    chunk(json!({"content": format!("Number {n}! ")}), None)
}

#[test]
fn each_event_arrives_before_the_next_is_sent() {
    let door = Door::new("");
    let (arrived, wait) = mpsc::channel();
    door.provider.plays([Turn::raw(move |wire| {
        wire.stream();
        for n in 0..5 {
            wire.event(&word(n));
            wait.recv().unwrap();
        }
        wire.event(&"[DONE]".into());
    })]);
    let mut events = open(&door.client, CHAT, hello(9));
    for n in 0..5 {
        assert_eq!(events.next().unwrap(), word(n).to_string());
        arrived.send(()).unwrap();
    }
    assert_eq!(events.collect::<Vec<_>>(), ["[DONE]"]);
    assert_eq!(door.provider.seen()[0].json()["stream_options"], json!({"include_usage": true}));
}

#[test]
fn the_count_reaches_only_a_client_that_asked_for_it_and_settles_either_way() {
    let door = Door::new(ONE_CALL);
    for asks in [false, true, false] {
        let body = with(hello(1000), json!({"stream_options": {"include_usage": asks}}));
        assert_eq!(open(&door.client, CHAT, body).collect::<String>().contains("usage"), asks);
    }
}

#[test]
fn a_client_that_leaves_is_still_charged_and_the_provider_is_stopped() {
    let door = Door::new(ONE_CALL);
    let (hung_up, wait) = mpsc::channel();
    door.provider.plays([Turn::raw(move |wire| {
        wire.stream();
        (0..3).for_each(|n| wire.event(&word(n)));
        wire.hold();
        hung_up.send(()).unwrap();
    })]);
    assert_eq!(open(&door.client, CHAT, hello(1000)).take(3).count(), 3);
    let result = &door.results(1)[0];
    assert_eq!(json!([result["failure"], result["usage"]]), json!(["client_left", null]));
    wait.recv().unwrap();
    door.client.post(CHAT, hello(1000)).expect(403);
}

#[test]
fn a_suspension_ends_a_stream_with_an_error_event_and_the_terminator() {
    let door = Door::new("");
    let run = door.client.open("helpdesk");
    let formats = [
        (CHAT, "fast", "[DONE]"),
        ("/v1/responses", "fast", "response.failed"),
        ("/v1/messages", "deep", "message_stop"),
    ];
    door.provider.plays(formats.map(|_| Turn::raw(|wire| wire.stream().hold())));
    let streams = formats.map(|(path, model, _)| open(&run.client, path, json!({"model": model})));
    door.site.run(&format!("suspend --run {}", run.id)).success();
    for (events, (.., terminator)) in streams.into_iter().zip(formats) {
        let events: Vec<_> = events.collect();
        assert_eq!(
            serde_json::from_str::<Value>(&events[0]).unwrap()["error"]["code"],
            "suspended"
        );
        assert!(events.len() == 2 && events[1].contains(terminator), "{events:?}");
    }
    assert!(door.results(3).iter().all(|result| result["failure"] == "suspended"));
}

#[test]
fn streamed_thinking_passes_as_it_is_and_cached_input_counts() {
    let door = Door::new("");
    let delta = |delta| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1}}}),
        delta(json!({"type": "thinking_delta", "thinking": "on project-nightjar"})),
        delta(json!({"type": "signature_delta", "signature": "project-nightjar=="})),
        json!({"type": "invented", "future": [1]}),
        json!({"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 8}}),
        json!({"type": "message_stop"}),
    ];
    let written = events.each_ref().map(Value::to_string);
    door.provider.plays([Turn::raw(move |wire| {
        wire.stream();
        events.iter().for_each(|event| wire.event(event));
    })]);
    assert_eq!(
        open(&door.client, "/v1/messages", json!({"model": "deep"})).collect::<Vec<_>>(),
        written
    );
    assert_eq!(door.results(1)[0]["usage"], json!({"input": 95, "output": 8, "cacheRead": 90}));
}
