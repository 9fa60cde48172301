use std::borrow::Cow;
use std::thread;

use super::{assert_masks, redactor};

#[test]
fn a_literal_prefix_beside_a_regex_for_the_whole_key_masks_the_whole_key() {
    let redactor = redactor(&["sk-"], &["sk-[a-z0-9]{8}"], &[]);
    assert_masks(&redactor, "use sk-abcd1234, not SK-", "use [REDACTED], not [REDACTED]");
}

#[test]
fn matches_that_overlap_or_touch_get_one_mask() {
    let redactor = redactor(&["abcd", "cdef", "xyx"], &[r"\d{4}"], &[]);
    assert_masks(&redactor, "<abcdef> <xyxyx>", "<[REDACTED]> <[REDACTED]>");
    assert_masks(&redactor, "<abcd1234> <123456>", "<[REDACTED]> <[REDACTED]>");
}

#[test]
fn the_mask_is_never_searched() {
    assert_masks(&redactor(&["owl", "red"], &[], &[]), "an owl", "an [REDACTED]");
}

#[test]
fn a_lazy_regex_stops_at_the_first_end() {
    let redactor = redactor(&[], &["(?s)<pin>(.*?)</pin>"], &[]);
    assert_masks(&redactor, "<pin>1\n</pin> or <pin>2</pin>.", "[REDACTED] or [REDACTED].");
}

#[test]
fn word_boundaries_and_anchors_see_the_whole_text() {
    let redactor = redactor(&[], &[r"\bcafé\b", "^top", "end$", r"(?m)^pin \d$"], &[]);
    assert_masks(&redactor, "écafé cafés café", "écafé cafés [REDACTED]");
    assert_masks(&redactor, "top top end end", "[REDACTED] top end [REDACTED]");
    assert_masks(&redactor, "pin 12\npin 1\n pin 1", "pin 12\n[REDACTED]\n pin 1");
}

#[test]
fn a_held_secret_is_masked_in_its_exact_case_and_when_escaped() {
    let redactor = redactor(&[], &[], &["Hunter.2\n", r#"a"b\c"#, "", " "]);
    assert_masks(&redactor, "bad key xHunter.2x", "bad key x[REDACTED]x");
    assert_masks(&redactor, "hunter.2 Hunter-2", "hunter.2 Hunter-2");
    assert_masks(&redactor, r#"a"b\c {"k":"a\"b\\c"}"#, r#"[REDACTED] {"k":"[REDACTED]"}"#);
    assert_eq!(format!("{redactor:?}"), "Redactor { .. }");
}

#[test]
fn clean_text_is_not_copied() {
    assert!(matches!(redactor(&["owl"], &[], &[]).mask("https://a.example"), Cow::Borrowed(_)));
}

#[test]
fn threads_share_a_redactor() {
    let redactor = redactor(&["owl"], &[r"\d{4}"], &[]);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_masks(&redactor, "owl, 1234, 12", "[REDACTED], [REDACTED], 12"));
        }
    });
}
