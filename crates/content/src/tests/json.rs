use doorward_value::{Value, json};

use super::parse;
use super::redactor;
use crate::Redactor;

#[track_caller]
fn assert_masks(redactor: &Redactor, mut value: Value, expected: Value) {
    let changes = value != expected;
    assert_eq!(redactor.finds_in_json(&value), changes);
    assert_eq!(redactor.mask_json(&mut value), changes);
    // As text, so that the order of members counts.
    assert_eq!(value.to_string(), expected.to_string());
}

#[track_caller]
fn assert_masks_inside(redactor: &Redactor, inner: &str, expected: &str) {
    assert_masks(redactor, json!({"arguments": inner}), json!({"arguments": expected}));
}

#[test]
fn strings_keys_and_numbers_are_masked() {
    assert_masks(
        &redactor(&["owl", "true"], &[r"\d{20}"], &[]),
        parse(br#"{"a": ["\u006fwl!", 12345678901234567890123, 1.10, true], "Owls": {}}"#).unwrap(),
        parse(br#"{"a": ["[REDACTED]!", "[REDACTED]", 1.10, true], "[REDACTED]s": {}}"#).unwrap(),
    );
}

#[test]
fn a_key_is_found_in_whichever_record_has_it() {
    let redactor = redactor(&["owl"], &[], &[]);
    let records = |key: &str| {
        [
            json!([{"a": 1}, {key: 1}]),
            json!([{"a": 1}, {"a": 1, key: 1}]),
            json!([{"a": {"b": 1}}, {"a": {key: 1}}]),
            json!([{"a": [{"b": 1}]}, {"a": [{key: 1}]}]),
            json!([[], [{key: 1}, {key: 1}]]),
        ]
    };
    for (given, masked) in records("owl").into_iter().zip(records("[REDACTED]")) {
        assert_masks(&redactor, given, masked);
    }
}

#[test]
fn keys_that_collide_keep_their_members() {
    let redactor = redactor(&["owl", "jay"], &[], &[]);
    assert_masks(
        &redactor,
        json!({"owl": 1, "x": 2, "jay": 3, "[REDACTED] (2)": 4}),
        json!({"[REDACTED]": 1, "x": 2, "[REDACTED] (3)": 3, "[REDACTED] (2)": 4}),
    );
    assert_masks_inside(
        &redactor,
        r#"[{"owl": 1, "jay": 2}, {"owl": "jay"}]"#,
        r#"[{"[REDACTED]": 1, "[REDACTED] (2)": 2}, {"[REDACTED]": "[REDACTED]"}]"#,
    );
}

#[test]
fn json_inside_a_string_is_decoded_and_keeps_its_layout() {
    let redactor = redactor(&["hibou é"], &[r"\d{8}"], &[]);
    for (inner, expected) in [
        (r#" { "a": "\"hibou \u00e9\"", "b" : 1 } "#, r#" { "a": "\"[REDACTED]\"", "b" : 1 } "#),
        (r#"{"a": "hibou \u00e9", "a": 12345678}"#, r#"{"a": "[REDACTED]", "a": "[REDACTED]"}"#),
        (r#"["[12345678, \"hibou \\u00e9\"]"]"#, r#"["[\"[REDACTED]\", \"[REDACTED]\"]"]"#),
        (r#"["\ud800", "12345678"]"#, r#"["\ud800", "[REDACTED]"]"#),
        (r#"{"cut": 12345678, "o"#, r#"{"cut": [REDACTED], "o"#),
        (r#"{"clean": "\u00e9\n"}"#, r#"{"clean": "\u00e9\n"}"#),
    ] {
        assert_masks_inside(&redactor, inner, expected);
    }
}

#[test]
fn a_match_across_inner_json_masks_its_scalars_and_spares_the_punctuation() {
    let redactor = redactor(&["nest"], &[r#""pin": "[^"]+""#, "de00"], &[]);
    assert_masks_inside(
        &redactor,
        r#"{"pin": "12", "a": 1}"#,
        r#"{"[REDACTED]": "[REDACTED]", "a": 1}"#,
    );
    assert_masks_inside(&redactor, r#"["é\ud83d\ude00a\nest!"]"#, r#"["é[REDACTED]a[REDACTED]!"]"#);
}

#[test]
fn a_key_can_be_the_label_of_a_cloud_secret() {
    let redactor = redactor(&[], &[], &[]);
    let secret = "Ab1/".repeat(10);
    let given = |secret| json!({"aws_secret_access_key": secret, "AccountKey": "7", "id": "Ab1/".repeat(10)});
    assert_masks(&redactor, given(secret.as_str()), given("[REDACTED]"));
    assert_masks_inside(&redactor, &given(&secret).to_string(), &given("[REDACTED]").to_string());
}
