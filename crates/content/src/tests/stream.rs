use super::{redactor, streamed};
use crate::Stream;

#[test]
fn only_what_might_become_a_match_is_held_back() {
    let mut stream = Stream::new(redactor(&["nightjar"], &[r"\d{4}"], &[]));
    assert_eq!(stream.push("Hello, "), "Hello, ");
    assert_eq!(stream.push("good night"), "good ");
    assert_eq!(stream.push("fall 12"), "nightfall ");
    assert_eq!(stream.push("34 NIGHT"), "[REDACTED] ");
    assert_eq!(stream.push("jar! ni"), "[REDACTED]! ");
    assert_eq!(format!("{stream:?}"), "Stream { .. }");
    assert_eq!(stream.finish(), "ni");
}

#[test]
fn a_finished_stream_begins_a_new_text() {
    let mut stream = Stream::new(redactor(&[], &["^top"], &[]));
    for _ in 0..2 {
        assert_eq!(stream.push("top top") + &stream.finish(), "[REDACTED] top");
    }
    assert_eq!(stream.finish(), "");
}

#[test]
fn text_that_stays_undecided_past_the_bound_is_masked() {
    let redactor = redactor(&[], &["<[a-zé]+>"], &[]);
    let most = format!("<{}", "z".repeat(Stream::MAX_HELD_BYTES - 1));
    assert_eq!(streamed(&redactor, [&most, "!"]), format!("{most}!"));
    assert_eq!(streamed(&redactor, ["1 ", &most, "é", "! 2"]), "1 [REDACTED]! 2");
    assert_eq!(streamed(&redactor, ["1 ", &most, "é", "zz", "z> 2"]), "1 [REDACTED] 2");
}

#[test]
fn a_match_may_be_longer_than_the_bound() {
    let redactor = redactor(&[], &["pin[0-9]+"], &[]);
    let digits = "7".repeat(Stream::MAX_HELD_BYTES + 1);
    assert_eq!(streamed(&redactor, ["a pin", &digits, "7 b"]), "a [REDACTED] b");
}

/// Long enough for quadratic work to show as a stalled test.
#[test]
fn long_runs_of_near_misses_are_left_alone() {
    let redactor = redactor(&[], &["x.*y|q"], &[]);
    for unit in ["sk-", "eyJ", "://", "://a:", "xq"] {
        let text = unit.repeat(60_000 / unit.len());
        let whole = redactor.mask(&text);
        assert_eq!(whole, text.replace('q', "[REDACTED]"));
        assert_eq!(streamed(&redactor, text.split_inclusive(unit)), whole);
    }
}
