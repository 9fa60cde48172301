use doorward_value::json;

use super::parse;
use crate::Pattern;

#[test]
fn a_literal_ignores_ascii_case_only_and_has_no_syntax() {
    let pattern = Pattern::literal("Café.*").unwrap();
    assert!(pattern.found_in("a CAFé.* b"));
    assert!(!pattern.found_in("CAFÉ.*"));
    assert!(!pattern.found_in("Café au lait"));
}

#[test]
fn a_bad_pattern_is_refused_in_one_line() {
    let long = "a".repeat(20_000);
    for (refused, message) in [
        (Pattern::literal(""), "the pattern is blank"),
        (Pattern::literal(&long), "the pattern is too large"),
        (Pattern::regex(" \t"), "the pattern is blank"),
        (Pattern::regex("(a\n"), "invalid regex: unclosed group"),
        (Pattern::regex(r"(?-u:\xff)"), "invalid regex: pattern can match invalid UTF-8"),
        (Pattern::regex("[a&&b]"), "invalid regex: a character class matches nothing"),
        (Pattern::regex("a{1000}{1000}"), "the pattern is too large"),
        (Pattern::regex("a*"), "the regex can match the empty string"),
        (Pattern::regex(r"a|\b"), "the regex can match the empty string"),
    ] {
        assert_eq!(refused.unwrap_err().to_string(), message);
    }
}

#[test]
fn json_is_searched_decoded() {
    let wipe = Pattern::literal("rm -rf").unwrap();
    assert!(wipe.found_in_json(&parse(br#"{"a": [{"b": "rm\u0020-rf /"}]}"#).unwrap()));
    assert!(wipe.found_in_json(&json!({"RM -RF": null})));
    assert!(wipe.found_in_json(&json!({"arguments": r#"{"line": "rm\u0020-rf"}"#})));
    assert!(!wipe.found_in_json(&json!(["rm", "-rf"])));

    let card = Pattern::regex(r"^\d{22}$").unwrap();
    assert!(card.found_in_json(&parse(b"[1234567890123456789012]").unwrap()));
    assert!(card.found_in_json(&json!("[1234567890123456789012]")));
}
