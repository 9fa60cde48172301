//! Servers that ask the user something in mid-call.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::*;

fn asks() -> Value {
    json!({"elicitation": {}})
}

fn retry(params: &Value, asking: &Value, word: &str) -> Value {
    let key = asking["result"]["inputRequests"]
        .as_object()
        .unwrap_or_else(|| panic!("{asking}"))
        .keys()
        .next();
    let mut params = params.clone();
    params["inputResponses"] =
        json!({key.expect("a question"): {"action": "accept", "content": {"word": word}}});
    params["requestState"] = asking["result"]["requestState"].clone();
    params
}

/// Calls `ask`, and answers each question with the question's own words.
fn converse(client: &Mcp, tool: &str, say: &str) -> Value {
    let params = json!({"name": tool, "arguments": {"say": say}});
    let mut messages = client.start("tools/call", params.clone());
    loop {
        let message = messages.next().expect("a response");
        if let Some(questions) = message["result"]["inputRequests"].as_object() {
            let word = text(&questions.values().next().expect("a question")["params"]["message"]);
            messages = client.start("tools/call", retry(&params, &message, &word));
        } else if message["method"] == "elicitation/create" {
            let answer =
                json!({"action": "accept", "content": {"word": message["params"]["message"]}});
            client.tell(json!({"id": message["id"], "result": answer}));
        } else {
            return message;
        }
    }
}

#[test]
fn a_question_reaches_the_calling_client_alone() {
    let door = Door::open(&EVERY_KIND, "");
    for (server, ..) in EVERY_KIND {
        // From this the door learns how the server asks.
        converse(&Mcp::stateless(&door.agent, asks()), &format!("{server}__ask"), "first");
        let clients = [
            Mcp::handshake(&door.agent, asks()),
            Mcp::handshake(&door.agent, asks()),
            Mcp::stateless(&door.agent, asks()),
            Mcp::stateless(&door.agent, asks()),
        ];
        let heard = in_parallel(4, |i| {
            words(&converse(&clients[i], &format!("{server}__ask"), &i.to_string()))
        });
        assert_eq!(heard, [0, 1, 2, 3].map(|i| format!("{i} {i} {i} again")), "{server}");
        for deaf in door.clients() {
            let response = converse(&deaf, &format!("{server}__ask"), "x");
            assert!(
                response["result"]["isError"] == true || response["error"]["code"] == -32021,
                "{response}"
            );
        }
    }
    let results = door.results();
    assert_eq!(results.iter().filter(|it| it["detail"]["outcome"] == "succeeded").count(), 20);
    assert!(door.site.stores("doorward/inputs"));
}

#[test]
fn only_the_session_that_was_asked_can_answer() {
    let door = Door::open(&[("crm", "handshake", Http)], "");
    let [asked, other] = [(); 2].map(|()| Mcp::handshake(&door.agent, asks()));
    let mut call = asked.start_call("crm__ask", json!({"say": "who"}));
    for _ in 0..2 {
        let id = call.next().unwrap()["id"].take();
        for (client, word) in [(&other, "wrong"), (&asked, "right")] {
            client
                .tell(json!({"id": id, "result": {"action": "accept", "content": {"word": word}}}));
        }
    }
    assert_eq!(words(&call.last().unwrap()), "who right right");
}

#[test]
fn a_retry_uses_nothing_twice_and_admits_no_other_call() {
    let rules = "approvals: {wait: 10ms}\nrules:
  - {name: second_look, action: require_approval}
  - {name: once_each, limit: {max: 1, per: ever, by: tool.name}}";
    let door = Door::open(&[("old", "handshake", Stdio), ("new", "stateless", Http)], rules);
    let (client, admin) = (Mcp::stateless(&door.agent, asks()), door.admin());
    let stranger = Mcp::stateless(&door.other_agent(), asks());
    let second_node = door.site.serve();
    for server in ["old", "new"] {
        let params = json!({"name": format!("{server}__ask"), "arguments": {"say": "a"}});
        admin
            .decide(decision(&client.request("tools/call", params.clone())), "approve")
            .expect(200);
        let first = retry(&params, &client.request("tools/call", params.clone()), "b");
        let altered = |pointer: &str, value: &str| {
            let mut altered = first.clone();
            *altered.pointer_mut(pointer).unwrap() = value.into();
            altered
        };
        let refused = |client: &Mcp, params| {
            assert_eq!(client.request("tools/call", params)["error"]["code"], -32602)
        };
        refused(&client, altered("/arguments/say", "other"));
        refused(&client, altered("/name", &format!("{server}__pay")));
        refused(&client, altered("/requestState", "invented"));
        refused(&stranger, first.clone());
        let second = retry(&params, &client.request("tools/call", first.clone()), "c");
        refused(&client, first);
        // A stateless server's call can go on at any node.
        let node = if server == "new" { &second_node } else { &door.server };
        let last = Mcp::stateless(&node.client(&door.agent.key), asks());
        assert_eq!(words(&last.request("tools/call", second.clone())), "a b c");
        refused(&client, second);
        assert_eq!(code(&client.request("tools/call", params)), "limit_quota");
    }
    assert_eq!((door.calls("old").len(), door.calls("new").len(), door.results().len()), (1, 3, 2));
}
