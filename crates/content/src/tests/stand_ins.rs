use std::sync::{Arc, Mutex};

use doorward_value::{Value, json};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{detecting, mixed, streamed};
use crate::Detector::{Card, Email, Iban, Phone, Ssn};
use crate::{
    KnownValues, Namer, Original, Originals, Pattern, Reach, Redaction, Redactor, Restoring,
    StandIn, rewrite_json_text,
};

/// Numbers values in the order that it meets them.
#[derive(Default)]
struct Counting(Mutex<Vec<Original>>);

impl Namer for Counting {
    fn name(&self, original: Original) -> Option<StandIn> {
        let mut seen = self.0.lock().unwrap();
        let at = seen.iter().position(|it| *it == original).unwrap_or(seen.len());
        if at == seen.len() {
            seen.push(original);
        }
        Some(StandIn(at as u32))
    }
}

impl Counting {
    fn originals(&self) -> Originals {
        (0..).map(StandIn).zip(self.0.lock().unwrap().clone()).collect()
    }
}

fn naming(redactor: &Redactor) -> (Arc<Redactor>, Arc<Counting>) {
    let namer = Arc::new(Counting::default());
    (Arc::new(redactor.clone().naming(namer.clone())), namer)
}

#[test]
fn only_what_may_be_restored_gets_a_stand_in() {
    let pattern =
        |source, restore| Redaction::Pattern { pattern: Pattern::regex(source).unwrap(), restore };
    let redactions = [pattern("owl|0000000", false), pattern("C-[0-9]+", true)];
    let (redactor, namer) = naming(&Redactor::of(&redactions, &["held-7373"]).unwrap());
    let text = "C-1 C-2 C-1 owl C-3owl db://a:held-7373@b db://a:word@b";
    let expected = "[REDACTED:00000000] [REDACTED:00000001] [REDACTED:00000000] [REDACTED] [REDACTED] \
        db://a:[REDACTED]@b db://a:[REDACTED:00000002]@b";
    super::assert_masks(&redactor, text, expected);
    assert_eq!(namer.originals().iter().count(), 3);
    // A pattern does not damage a stand-in.
    super::assert_masks(&redactor, expected, expected);
    super::assert_masks(&redactor, "[REDACTED:0000000]", "[REDACTED:[REDACTED]]");
}

#[test]
fn a_known_value_is_masked_without_its_label() {
    let original = Original { text: "a\"b-7373".into(), is_number: false, reach: Reach::Source };
    let known = KnownValues::new([&original]).map(Arc::new);
    let redactor = Redactor::new(&[], &[]).unwrap().knowing(known);
    assert_eq!(redactor.mask(r#"xa"b-7373x, a\"b-7373"#), "x[REDACTED]x, [REDACTED]");
}

#[test]
fn a_value_is_escaped_where_it_would_break_json() {
    let original = Original { text: "a\n\"b".into(), is_number: false, reach: Reach::Source };
    let originals: Originals = [(StandIn(1), original)].into_iter().collect();
    assert_eq!(
        originals.restore("k=[REDACTED:00000001] [REDACTED:00000002]"),
        "k=a\n\"b [REDACTED:00000002]"
    );
    let json = r#"{ "k": "[REDACTED:00000001]" }"#;
    assert_eq!(originals.restore(json), r#"{ "k": "a\n\"b" }"#);
    let rewritten = rewrite_json_text(json, |_, value| originals.restore_json(value));
    assert_eq!(rewritten.unwrap(), r#"{ "k": "a\n\"b" }"#);
}

fn texts() -> impl Strategy<Value = String> {
    let key = format!("-----BEGIN {0}-----\n{1}\n{1}\n-----END {0}-----", "PRIVATE KEY", mixed(32));
    let units = [
        &key,
        &format!("ghp_{}", mixed(36)),
        &mixed(20),
        "db://a:wörd@b",
        "password=",
        "token: ",
        "\"",
        "4111 1111 1111 1111",
        "4111111111111111",
        "me@a.example",
        "DE89370400440532013000",
        "123-45-6789",
        "+44 20 7946 0958",
        "card ",
        " ",
        " ",
        "\n",
        "\\",
        "\\n",
        "é",
        "😀",
        "-",
        ".",
        "7",
        "(",
        "[",
        "@",
        "\x1b[32m",
        "\x1b",
        "[REDACTED:",
        &" and so on".repeat(40),
    ];
    prop::collection::vec(select(units.map(String::from).to_vec()), 0..12)
        .prop_map(|it| it.concat())
}

fn values() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![4 => texts().prop_map(Value::from), 1 => Just(json!(4111111111111111_u64))];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            (texts(), inner.clone()).prop_map(|(key, it)| json!({key: it})),
            inner.prop_map(|it| format!("{:#}", json!([it]))
                .replace('/', "\\/")
                .replace('ö', "\\u00f6")
                .into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7373),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stream_is_masked_and_restored_wherever_it_is_cut(text in texts(), size in 1..40_usize) {
        let (redactor, namer) = naming(&detecting(&[Card, Iban, Email, Phone, Ssn]));
        let pieces = |text: &str| -> Vec<String> {
            text.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect()
        };
        let masked = redactor.mask(&text);
        assert_eq!(streamed(&redactor, pieces(&text).iter().map(String::as_str)), masked);
        assert_eq!(streamed(&redactor, text.split_inclusive(|_| true)), masked);
        let (originals, mut stream) = (namer.originals(), Restoring::default());
        let restored: String = pieces(&masked).iter().map(|it| stream.push(&originals, it)).collect();
        assert_eq!(restored + &stream.finish(&originals), text);
    }

    #[test]
    fn json_comes_back_byte_for_byte(value in values()) {
        let (redactor, namer) = naming(&detecting(&[Card, Iban, Email, Phone, Ssn]));
        let mut masked = value.clone();
        assert_eq!(redactor.mask_json(&mut masked), redactor.finds_in_json(&value));
        namer.originals().restore_json(&mut masked);
        assert_eq!(masked.to_string(), value.to_string());
    }
}
