//! However a provider cuts its text and its bytes, the client gets the same masked answer.

use std::sync::{Arc, LazyLock};

use doorward_content::{Pattern, Redactor};
use doorward_policy::model::Endpoint;
use doorward_value::{Value, json};

use super::rewriter::Rewriter;
use crate::model::mask::Masker;
use crate::sse;

const FORMATS: [Endpoint; 3] = [Endpoint::Chat, Endpoint::Responses, Endpoint::Messages];
const KEY: &str = "held-key-0123456789";

fn rewriter(endpoint: Endpoint) -> Rewriter {
    static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(|| {
        let patterns = [
            Pattern::literal("nightjar"),
            Pattern::literal("sk-"),
            Pattern::regex("sk-[a-z]{6}|[0-9]{8}"),
        ];
        Arc::new(Redactor::new(&patterns.map(Result::unwrap), &[KEY]).unwrap())
    });
    Rewriter::new(endpoint, Masker::new(endpoint, REDACTOR.clone(), vec![KEY.to_owned()]), false)
}

/// A stream of `pieces`, as text or as a tool call's arguments, and a pointer to them in an event.
fn script(endpoint: Endpoint, is_call: bool, pieces: &[&str]) -> (String, &'static str) {
    let each =
        |event: &dyn Fn(&str) -> Value| pieces.iter().map(|piece| event(piece)).collect::<Vec<_>>();
    let chunk = |delta, finish| json!({"created": 1_700_000_000, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let block = |delta| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let (mut events, pointer) = match (endpoint, is_call) {
        (Endpoint::Chat, false) => {
            (each(&|it| chunk(json!({"content": it}), None)), "/choices/0/delta/content")
        }
        (Endpoint::Chat, true) => (
            each(&|it| {
                chunk(json!({"tool_calls": [{"index": 0, "function": {"arguments": it}}]}), None)
            }),
            "/choices/0/delta/tool_calls/0/function/arguments",
        ),
        (Endpoint::Messages, false) => {
            (each(&|it| block(json!({"type": "text_delta", "text": it}))), "/delta/text")
        }
        (Endpoint::Messages, true) => (
            each(&|it| block(json!({"type": "input_json_delta", "partial_json": it}))),
            "/delta/partial_json",
        ),
        _ => {
            let kind =
                if is_call { "response.function_call_arguments" } else { "response.output_text" };
            let mut events = each(
                &|it| json!({"type": format!("{kind}.delta"), "output_index": 0, "delta": it}),
            );
            events.push(
                json!({"type": format!("{kind}.done"), "output_index": 0, "text": pieces.concat()}),
            );
            events.push(json!({"type": "response.completed"}));
            events
                .iter_mut()
                .enumerate()
                .for_each(|(n, event)| event["sequence_number"] = n.into());
            (events, "/delta")
        }
    };
    match endpoint {
        Endpoint::Chat => events.push(chunk(json!({}), Some("stop"))),
        Endpoint::Messages => events.extend([
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_stop"}),
        ]),
        _ => {}
    }
    (events.iter().map(sse::event).collect(), pointer)
}

fn relay<'a>(endpoint: Endpoint, chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut rewriter = rewriter(endpoint);
    let output: String = chunks.into_iter().map(|chunk| rewriter.push(chunk).unwrap()).collect();
    output + &rewriter.finish().unwrap()
}

fn events(stream: &str) -> Vec<Value> {
    stream
        .split_terminator("\n\n")
        .map(|event| serde_json::from_str(&sse::data(event)).unwrap())
        .collect()
}

fn assert_masked_at_every_split(is_call: bool, text: &str, masked: &str) {
    let cuts: Vec<_> = (0..=text.len()).filter(|&at| text.is_char_boundary(at)).collect();
    let letters: Vec<_> = cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).collect();
    let pairs =
        cuts.iter().flat_map(|&a| cuts.iter().filter(move |&&b| b >= a).map(move |&b| (a, b)));
    let splits: Vec<_> =
        pairs.map(|(a, b)| vec![&text[..a], &text[a..b], &text[b..]]).chain([letters]).collect();
    for endpoint in FORMATS {
        for pieces in &splits {
            let (stream, pointer) = script(endpoint, is_call, pieces);
            let events = events(&relay(endpoint, [stream.as_bytes()]));
            let joined: String =
                events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect();
            assert_eq!(joined, masked, "{endpoint:?} {pieces:?}");
            if endpoint == Endpoint::Responses {
                assert_eq!(events[events.len() - 2]["text"], masked);
                assert!(events.iter().enumerate().all(|(n, event)| event["sequence_number"] == n));
            }
        }
    }
}

#[test]
fn text_is_masked_wherever_it_is_split() {
    assert_masked_at_every_split(
        false,
        &format!("é sk-abcdef\n{KEY} Nightjar night"),
        "é [REDACTED]\n[REDACTED] [REDACTED] night",
    );
}

#[test]
fn arguments_are_masked_decoded_and_stay_valid_wherever_they_are_split() {
    let arguments = r#"{"a": "\u006eightjar}\"", "n": {"m": 12345678}}"#;
    assert_masked_at_every_split(
        true,
        arguments,
        r#"{"a": "[REDACTED]}\"", "n": {"m": "[REDACTED]"}}"#,
    );
}

#[test]
fn bytes_may_be_cut_anywhere_and_lines_may_end_in_any_way() {
    for endpoint in FORMATS {
        for line_end in ["\n", "\r\n", "\r"] {
            let clean = script(endpoint, false, &["é! ", "😀!"]).0.replace('\n', line_end);
            let secret = script(endpoint, false, &["a nig", "htjar"]).0.replace('\n', line_end);
            let whole = relay(endpoint, [secret.as_bytes()]);
            assert!(whole.contains("[REDACTED]") && !whole.contains("nig"), "{whole}");
            assert_eq!(relay(endpoint, secret.as_bytes().chunks(1)), whole);
            assert_eq!(relay(endpoint, clean.as_bytes().chunks(1)).trim_end(), clean.trim_end());
        }
    }
}

#[test]
fn only_a_possible_prefix_is_held_back_and_its_logprobs_go_with_it() {
    let choice = json!({"index": 0, "delta": {"content": "Look, a nigh"}, "logprobs": {"content": [{"token": "nigh"}]}});
    let mut rewriter = rewriter(Endpoint::Chat);
    let output = rewriter.push(sse::event(&json!({"choices": [choice]})).as_bytes()).unwrap();
    assert_eq!(
        events(&output)[0]["choices"][0],
        json!({"index": 0, "delta": {"content": "Look, a "}, "logprobs": null})
    );
    assert!(rewriter.finish().is_err());
}

#[test]
fn an_event_with_very_many_parts_is_refused() {
    let choices: Vec<_> =
        (0..2000).map(|n| json!({"index": n, "delta": {"content": "a"}})).collect();
    let usage: Value = (0..100).map(|n| (n.to_string(), n)).collect();
    for event in [json!({"choices": choices}), json!({"usage": usage})] {
        let refusal = rewriter(Endpoint::Chat).push(sse::event(&event).as_bytes()).unwrap_err();
        assert!(refusal.contains("too many parts"), "{refusal}");
    }
}
