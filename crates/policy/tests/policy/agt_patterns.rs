//! Patterns in AGT documents mean what they mean to Python 3.11.

use doorward_policy::{Documents, Mistakes};
use doorward_value::json;

use crate::agt_documents::{document, documents};

fn denying(pattern: &str) -> Result<Documents, Mistakes> {
    documents(&document("deny", "x", "matches", &json!(pattern).to_string()))
}

#[test]
fn searches_agree_with_python() {
    for (pattern, text, found) in [
        (r"\<b\>", "<b>", true),
        (r"a{,2}b{x}{", "b{x}{", true),
        (r"[[a&&b~~]{3}", "[&~", true),
        (r"^[]-]+\Z", "]-", true),
        (r"^\w+$", "cafe\u{301}", false),
        (r"^\w$", "²", true),
        (r"cafe\b", "cafe\u{301}", true),
        (r"\s", "\u{1f}", true),
        (r"(?a)\d|\bé", "٣é", false),
        (r"(?i)ignore", "İGNORE", true),
        (r"(?i)[^k]", "K\u{212a}", false),
        (r"(?i:a)b", "AB", false),
        (r"(?x) a \  b  # c", "a b", true),
        (r"(?m)^b$", "a\nb\nc", true),
        (r"a.b", "a\rb", true),
        (r"a$\n", "a\n", true),
        (r"(a$|b)", "a\n", true),
        (r"a\Z", "a\n", false),
        (r"(?<!no )drop(?! it)", "no drop, drop it", false),
        (r"(?i)(?P<c>\w)(?P=c)\1", "xaAa", true),
        (r"a++a|(?>b*)b", "aabb", false),
        (r"^(<)?a(?(1)>|!)$", "<a>", true),
        (r"^(<)?a(?(1))$", "a", true),
        (r"\101\x42\u0043\U00000044[\0-\7]", "ABCD\u{1}", true),
        (r"\ud83d[\udc00-\udfff]", "😀", false),
        (r"[\ud800-\uffff]", "\u{e000}", true),
    ] {
        let evaluation =
            denying(pattern).unwrap_or_else(|e| panic!("{e}")).evaluate(&json!({"x": text}));
        assert_eq!(
            (evaluation.matched_rule.is_some(), evaluation.allowed),
            (found, !found),
            "{pattern}"
        );
    }
}

#[test]
fn what_python_refuses_does_not_load() {
    for pattern in [
        r"\p{L}",
        r"a\z",
        "a(?i)b",
        "a**",
        "*a",
        "[z-a]",
        r"[\w-a]",
        "(a",
        "a)",
        r"\2",
        "(?<n>a)",
        "a{2,1}",
        "(a)(?(2)b)",
        "(?(0)b)",
    ] {
        let told = denying(pattern).unwrap_err().to_string();
        assert!(told.contains("invalid pattern"), "{pattern}: {told}");
    }
}

#[test]
fn a_runaway_search_denies() {
    let evaluation = denying(r"^(a|aa)+\1$").unwrap().evaluate(&json!({"x": "a".repeat(80) + "b"}));
    assert!(!evaluation.allowed && evaluation.reason.unwrap().contains("too costly"));
}

#[test]
fn a_lookahead_that_rereads_a_long_text_at_each_place_is_given_up() {
    let (rule, long) = (denying(r"(?=.*x)a").unwrap(), "a".repeat(40_000));
    assert!(rule.evaluate(&json!({"x": long})).reason.unwrap().contains("too costly"));
    let lines = "aaaa\n".repeat(8000);
    assert!(rule.evaluate(&json!({"x": lines})).allowed);
    let found = rule.evaluate(&json!({"x": lines + "ax"}));
    assert!(!found.allowed && !found.reason.unwrap().contains("too costly"));
}

#[test]
fn a_long_harmless_text_passes() {
    let text = json!({"x": "aaaa bbbb ".repeat(150_000) + "\n"});
    for pattern in ["(a+)+c$", r"https?://(?!docs\.example\.com)", r"\bdrop\b"] {
        assert!(denying(pattern).unwrap().evaluate(&text).allowed, "{pattern}");
    }
}
