//! Samples are put together at run time, so that no scanner finds a credential in this file.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{assert_masks, mixed, redactor};
use crate::credentials::FORMATS;

fn jwt() -> String {
    format!("eyJ{}.eyJ{}.{}_-x", mixed(17), mixed(30), mixed(40))
}

fn armour(edge: &str, kind: &str) -> String {
    format!("-----{edge} {kind}-----")
}

#[test]
fn every_format_compiles_and_is_found_by_its_prefixes() {
    let (redactor, mut runner) = (redactor(&[], &[], &[]), TestRunner::deterministic());
    for format in FORMATS.iter() {
        assert!(format.prefixes.iter().all(|prefix| prefix.len() >= 3));
        // The generator knows no word boundaries. The sample ends at one.
        let samples = prop::string::bytes_regex(&format.regex().replace(r"\b", "")).unwrap();
        let sample = String::from_utf8(samples.new_tree(&mut runner).unwrap().current()).unwrap();
        assert!(redactor.finds(&format!("a {sample} b")), "{sample}");
    }
}

#[test]
fn well_known_tokens_are_masked_whole() {
    let redactor = redactor(&[], &[], &[]);
    for (prefix, rest) in [
        ("AKIA", mixed(16).to_uppercase()),
        ("ASIA", mixed(16).to_uppercase()),
        ("ABSKQmVkcm9j", mixed(120) + "="),
        ("bedrock-api-key-YmVkcm9j", mixed(400) + "=="),
        ("AIza", mixed(35)),
        ("AQ.", format!("Ab_{}", mixed(47))),
        ("AIza", mixed(34) + "-"),
        ("ya29.", format!("c.{}", mixed(80))),
        ("1//0", mixed(60)),
        ("GOCSPX-", mixed(28)),
        ("sk-", mixed(48)),
        ("sk-proj-", format!("{0}_-{0}", mixed(60))),
        ("sk-ant-api03-", mixed(93) + "AA"),
        ("sk-or-v1-", "0f".repeat(32)),
        ("hf_", mixed(34)),
        ("gsk_", mixed(52)),
        ("xai-", format!("{}_{}", mixed(36), mixed(43))),
        ("pplx-", mixed(48)),
        ("r8_", format!("{}-_{}", mixed(17), mixed(18))),
        ("nvapi-", mixed(64)),
        ("ghp_", mixed(36)),
        ("ghs_", format!("123456_{}", jwt())),
        ("github_pat_", format!("{}_{}", mixed(22), mixed(59))),
        ("glpat-", mixed(20)),
        ("glpat-", mixed(34) + ".01.12abcdefg"),
        ("npm_", mixed(36)),
        ("pypi-AgE", mixed(150)),
        ("dckr_pat_", mixed(27)),
        ("xoxb-", format!("1234-5678-{}", mixed(24))),
        ("xoxo-", format!("12-34-56-{}", "0f".repeat(16))),
        ("xoxe.xoxp-", format!("1-{}", mixed(60))),
        ("xapp-", format!("1-A0123-456-{}", mixed(64))),
        ("sk_live_", mixed(24)),
        ("rk_test_", mixed(99)),
        ("whsec_", mixed(32)),
        ("dwk_", "0f".repeat(32)),
        ("dwr_", "9a".repeat(32)),
        ("hvs.", mixed(95)),
        ("dapi", "0f".repeat(16) + "-2"),
        ("ntn_", format!("12345678901{}", mixed(35))),
        ("SG.", format!("{}.{}", mixed(22), mixed(43))),
        ("shpat_", "0f".repeat(16)),
        ("LS0tLS1CRUdJTiBSU0EgUFJJVkFURS", mixed(90) + "=="),
        ("", jwt()),
        ("eyJ", format!("{0}..{0}.{0}.{0}", mixed(22))),
    ] {
        assert_masks(&redactor, &format!("é={prefix}{rest}. Next"), "é=[REDACTED]. Next");
    }
}

#[test]
fn a_token_is_found_after_an_escape_or_a_sign() {
    let redactor = redactor(&[], &[], &[]);
    for before in ["", r"a\n", "Bearer%20", "${KEY:-", "\n-", r"a\n-", "密钥", "_", r"\u001b[1;32m"]
    {
        assert_masks(
            &redactor,
            &format!("{before}sk-{}", mixed(48)),
            &format!("{before}[REDACTED]"),
        );
    }
}

#[test]
fn labels_and_the_rest_of_a_url_stay_readable() {
    let redactor = redactor(&[], &[], &[]);
    for (before, secret, after) in [
        ("aws_secret_access_key = ", mixed(38) + "/+", "\nregion"),
        ("export AWS_SESSION_TOKEN='", mixed(200) + "=", "'"),
        (r#"{\"SecretAccessKey\": \""#, mixed(40), r#"\"}"#),
        ("AccountName=a;AccountKey=", mixed(86) + "==", ";EndpointSuffix=b"),
        ("https://hooks.slack.com/services/T01/B02/", mixed(24), " ok"),
        ("https://hooks.slack.com/triggers/", format!("T01/2345678/{}", mixed(32)), " ok"),
        ("abc", format!("8Q~{}", mixed(34)), " is from Entra"),
        ("bot123456789:AA", format!("F{}", mixed(32)), "/getMe"),
        ("postgres://app:", mixed(8), "@db.example:5432/app?by=a@b.example"),
        ("redis://:", "1234".into(), "@one.example,me@two.example"),
        ("smtp://me@a.example:", "p@ss@wörd".into(), "@mail.example"),
        ("amqp://${USER}:", "$ec:r#t?%21".into(), "@[::1]"),
    ] {
        let expected = format!("{before}[REDACTED]{after}");
        assert_masks(&redactor, &format!("{before}{secret}{after}"), &expected);
        assert!(!redactor.finds(&expected), "{expected}");
    }
}

#[test]
fn a_private_key_is_masked_from_header_to_footer() {
    let redactor = redactor(&[], &[], &[]);
    let line = format!("+{}/", mixed(30));
    for (kind, fields, tail) in [
        ("PRIVATE KEY", &[][..], &["Ab=="][..]),
        ("OPENSSH PRIVATE KEY", &[], &[]),
        ("RSA PRIVATE KEY", &["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0F", ""], &["A"]),
        ("PGP PRIVATE KEY BLOCK", &["Comment: mine (old)", ""], &["Ab==", "=Cd3f"]),
    ] {
        let (begin, end) = (armour("BEGIN", kind), armour("END", kind));
        let lines = [&[begin.as_str()], fields, &[&line, &line], tail, &[&end]].concat();
        for gap in ["\n", "\r\n  ", r"\n", r"\\n", "\n+", "\n    12\t", "\\n\" +\n  \""] {
            let text = format!("key: {}\nThanks", lines.join(gap));
            assert_masks(&redactor, &text, "key: [REDACTED]\nThanks");
        }
    }
}

#[test]
fn a_truncated_or_rewrapped_private_key_is_masked() {
    let redactor = redactor(&[], &[], &[]);
    let (begin, end) = (armour("BEGIN", "EC PRIVATE KEY"), armour("END", "EC PRIVATE KEY"));
    let line = mixed(64);
    for (text, expected) in [
        (format!("{begin}\n{line}\n{line}"), "[REDACTED]"),
        (format!("{begin}\n{line}\naB3... and so on"), "[REDACTED]... and so on"),
        (format!("{begin} {line} {line} {end} and"), "[REDACTED] and"),
        (format!("{begin}\naB3d\nE6gH\n{end}, {begin}{line}{end}"), "[REDACTED], [REDACTED]"),
    ] {
        assert_masks(&redactor, &text, expected);
    }
}

#[test]
fn ordinary_text_is_unchanged() {
    let redactor = redactor(&[], &[], &[]);
    let (begin, end) = (armour("BEGIN", "PRIVATE KEY"), armour("END", "PRIVATE KEY"));
    let hash = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
    for text in [
        "Größe, 大小 and size: ASIA, sk-learn and the ASIAPACIFICREGIONALSALES team",
        &format!("see FAQ.{hash} and bedrock-api-key-rotation"),
        "id 0198c5f2-7b1e-7c3a-9f4d-2a6b8c0d1e2f",
        &format!("commit {hash} task-{hash} risk-admin-{hash} disk_test_{hash} dwk_{hash}"),
        "sk-fading-circle-animation-delay hf_hub_download npm_config_cache xoxb-your-token",
        "https://a.example:8443/@me/x?to=a@b.example http://a.example:80?to=a@b.example",
        "ssh://git@a.example:22/x.git git@a.example:x.git http://[::1]:80/ mailto:a@b.example",
        "http://a.example:80,me@b.example",
        "db://u:${PASS}@h db://u:$PASS@h db://u:{pass}@h db://u:<pass>@h db://%s:%s@h db://u:@h",
        "aws_secret_access_key = os.environ['AWS_SECRET_ACCESS_KEY']",
        &format!("if pem.starts_with(\"{begin}\") && pem.ends_with(\"{end}\") {{"),
        &format!("f\"{begin}\\n{{body}}\\n{end}\" opens with {begin} and goes on."),
        &format!("{}\n{}", armour("BEGIN", "PUBLIC KEY"), mixed(64)),
        &format!("base64,eyJ{0}== and {0}-sk-{0}_hf_{0}", mixed(60)),
    ] {
        assert_masks(&redactor, text, text);
    }
}

#[test]
fn a_secret_key_is_found_beside_its_id() {
    let line = format!("ID,Key\nAKIA{},{}/+\n", mixed(16).to_uppercase(), mixed(38));
    assert_masks(&redactor(&[], &[], &[]), &line, "ID,Key\n[REDACTED],[REDACTED]\n");
}

#[test]
fn terminal_escape_codes_hide_nothing() {
    let redactor = redactor(&["nightjar"], &[r"pin \d+"], &["held-7373"]);
    let rest = mixed(36);
    for (text, expected) in [
        (format!("\x1b[32mghp_{rest}\x1b[0m"), "\x1b[32m[REDACTED]\x1b[0m"),
        (format!("a\x1b(B\x1b[mghp_{rest}"), "a\x1b(B\x1b[m[REDACTED]"),
        (format!("\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K{rest} é"), "\x1b[01;31m\x1b[K[REDACTED] é"),
        (
            format!("\x1b[1mtoken\x1b[0m: \x1b[2m{rest}\x1b[0m."),
            "\x1b[1mtoken\x1b[0m: \x1b[2m[REDACTED]\x1b[0m.",
        ),
        (
            "night\x1b[0mjar, held\x1b[0m-7373, pin 1\x1b[0m2\x1b[".into(),
            "[REDACTED], [REDACTED], [REDACTED]\x1b[",
        ),
        ("\x1b\x1b[0m\x1b]8;;é\x1b".into(), "\x1b\x1b[0m\x1b]8;;é\x1b"),
    ] {
        assert_masks(&redactor, &text, expected);
    }
}
