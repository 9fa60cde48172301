use doorward_value::{Value, json};

use super::{assert_masks_marked, detecting};
use crate::Audience::{Agent, Ledger, Model};
use crate::Detector::{Card, Email, Iban, Phone, Ssn};
use crate::{Detector, Redaction, Redactor, plain_spelling};

fn assert_detects(detector: Detector, lines: &[&str]) {
    let redactor = detecting(&[detector]);
    lines.iter().for_each(|line| assert_masks_marked(&redactor, line));
}

#[test]
fn cards_are_found_in_any_spacing() {
    assert_detects(
        Card,
        &[
            "«4111111111111111», «4111 1111 1111 1111» 12/29 and «5555-5555-5555-4444».",
            "«3782 822463 10005» or «4111.1111.1111.1111» or «4111\u{a0}1111\u{a0}1111\u{a0}1111»",
            "7,«6011111111111117»,x \\n«4111 - 1111 - 1111 - 1111» 123",
            "order 587400000002, but my card is «587400000002»",
            "4111111111111112 0.4111111111111111 a4111111111111111 job-4111111111111111",
            "at 1798901234567 or 1798901234567897, card 0000 0000 0000 0000",
            "41111111-1111-1111-8111-111111111111 4111.111111111111",
            "[1234567890123456, 2345678901234567, 4111111111111111]",
        ],
    );
}

#[test]
fn ibans_are_found_by_country_and_checksum() {
    assert_detects(
        Iban,
        &[
            "to «DE89370400440532013000», «GB82 WEST 1234 5698 7654 32» and «nl91 abna 0417 1643 00».",
            "IBAN:«FR14-2004-1010-0505-0001-3M02-606» «BE68 5390 0754 7034» then",
            "DE89370400440532013001 XDE89370400440532013000 DE893704004405320130001 ZZ89370400440532013000",
        ],
    );
}

#[test]
fn addresses_are_found_whole() {
    assert_detects(
        Email,
        &[
            "Ask <«a.b+c@mail.a.example»>, '«o'neil@a.example»' or «jürgen@bücher.example».",
            "to:\\n«me@a.example»--now \x1b[32m«me@a.example»\x1b[0m 请发给«me@a.example»谢谢",
            "https://a.example/?to=«me@a.example»&b mailto:«me@a.example»",
            "git@a.example:x.git ssh://me@a.example icon@2x.png pkg@1.2.3 @scope/pkg me@localhost",
        ],
    );
}

#[test]
fn social_security_numbers_need_their_shape_or_their_name() {
    assert_detects(
        Ssn,
        &[
            "«123-45-6789», «123 45 6789» and SSN: «123456789»",
            "123456789 000-12-3456 123-00-4567 900-12-3456 1123-45-6789 123-45-6789-0 123-45 6789",
        ],
    );
}

#[test]
fn phone_numbers_need_their_shape_or_a_word() {
    assert_detects(
        Phone,
        &[
            "«+44 20 7946 0958», «+41 (0)44 668 18 00», «+14155550123» and «(415) 555-0123 x12»",
            "«415.555.0123», «1-800-555-0199», («020 7946 0958») or «(08) 5550 1234»",
            "Phone: «555 0123»; then again and again «55 50 12 34» (office)",
            "5550123 2027-01-02 15:04 01.02.2027 10.20.30.40 3.14159265 1 234 567",
            "call at 2027-01-02 or on 192.168.100.200",
        ],
    );
}

#[test]
fn a_members_key_says_what_digits_are() {
    let mut value = json!({"ssn": 123456789, "cardNumber": "587400000002", "id": 123456789});
    detecting(&[Card, Ssn]).mask_json(&mut value);
    assert_eq!(value, json!({"ssn": "[REDACTED]", "cardNumber": "[REDACTED]", "id": 123456789}));
}

#[test]
fn data_is_kept_only_from_its_audiences_and_cards_from_the_ledger() {
    let masked = |redactions: &[Redaction], audience| {
        let redactor = Redactor::of(redactions, &[]).unwrap().toward(&[audience]);
        ["4111111111111111", "me@a.example"].map(|text| redactor.finds(text))
    };
    let email = [Redaction::Detect { detector: Email, audiences: vec![Model, Ledger] }];
    assert_eq!(masked(&email, Model), [false, true]);
    assert_eq!(masked(&email, Agent), [false, false]);
    assert_eq!(masked(&email, Ledger), [true, true]);
    assert_eq!(
        masked(&[Redaction::Detect { detector: Card, audiences: vec![] }], Ledger),
        [false; 2]
    );
}

#[test]
fn a_value_has_one_plain_spelling() {
    for (written, plain) in [
        ("4111 1111-1111 1111", "4111111111111111"),
        ("+1 (415) 555-0123", "14155550123"),
        ("GB82 WEST 1234 5698 7654 32", "gb82west12345698765432"),
        ("Me@A.example", "me@a.example"),
        ("Pass-Word.1", "Pass-Word.1"),
    ] {
        assert_eq!(plain_spelling(written), plain);
    }
}

#[test]
fn labelled_texts_from_outside_are_told_apart() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/personal-data.jsonl");
    let Ok(lines) = std::fs::read_to_string(path) else {
        return eprintln!("skipped: there is no {path}");
    };
    let redactor = detecting(&[Card, Iban, Email, Ssn]);
    let (mut found, mut changed) = (Vec::new(), Vec::new());
    for row in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let text = row["text"].as_str().unwrap();
        let labels = ["CREDIT_CARD", "IBAN_CODE", "EMAIL_ADDRESS", "US_SSN"];
        let spans = row["spans"].as_array().unwrap().iter();
        let values: Vec<_> =
            spans.filter(|it| labels.iter().any(|label| it[0] == *label)).collect();
        let masked = redactor.mask(text);
        found.extend(values.iter().map(|it| !masked.contains(it[1].as_str().unwrap())));
        changed.extend(values.is_empty().then(|| masked != text));
    }
    let percent =
        |all: &[bool]| 100.0 * all.iter().filter(|it| **it).count() as f64 / all.len() as f64;
    assert!(percent(&found) >= 97.0 && percent(&changed) <= 1.0);
}
