use super::{assert_masks, redactor};

#[test]
fn a_literal_prefix_beside_a_regex_for_the_whole_key_masks_the_whole_key() {
    let redactor = redactor(&["sk-"], &["sk-[a-z0-9]{8}"], &[]);
    assert_masks(&redactor, "use sk-abcd1234, not SK-", "use [REDACTED], not [REDACTED]");
}
