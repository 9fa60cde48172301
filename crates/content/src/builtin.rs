//! Patterns for well-known credentials. Each opens with a fixed keyword, so the scan can skip to it.
//!
//! A pattern with a capture group masks only the group. The scan notes a group's ends whenever any
//! path passes them, so no path may open it a second time, or close it on the byte that ends a match.
//!
//! The scan is vectorised for up to 64 keywords, which these share with a policy's own.

use super::pattern::{PatternError, parse};
use super::target::Target;

/// Tokens with a short prefix, which count only at the start of a word. `\w` and `\b` are ASCII.
const TOKENS: &[&str] = &[
    // AWS key ids
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    // Google: API keys of both forms, and OAuth access and refresh tokens
    r"AIza[\w-]{34}(?:\w\b|-)",
    r"AQ\.[\w-]{40,}",
    r"ya29\.(?:[a-z]\.)?[\w-]{20,}(?:\.[\w-]{20,})*",
    r"1//0[\w-]{40,}",
    // OpenAI, Anthropic and OpenRouter; then OpenAI's older form, which other providers share
    r"sk-(?:proj|svcacct|admin|None|ant|or-v1)-[\w-]{20,}",
    r"sk-[A-Za-z0-9]{20,}",
    // Hugging Face, Groq, xAI, Perplexity and Replicate
    r"hf_[A-Za-z0-9]{34,}",
    r"gsk_[A-Za-z0-9]{48,}",
    r"xai-\w{60,}",
    r"pplx-[A-Za-z0-9]{48,}",
    r"r8_[\w-]{37,}",
    // GitHub: opaque, or an app's id and a JWT
    r"gh[pousr]_(?:[0-9]+_eyJ[\w-]+\.[\w-]+\.[\w-]+|[A-Za-z0-9]{36,})",
    // npm
    r"npm_[A-Za-z0-9]{36,}",
    // Slack
    r"(?:xox[abceoprs]|xoxe\.xox[bp]|xapp)-[0-9]+-[A-Za-z0-9-]{10,}",
    // Stripe: secret and restricted keys
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{20,}",
    // JWTs, encrypted and signed
    r"eyJ[\w-]{8,}\.(?:[\w-]*(?:\.[\w-]{8,}){3}|e[\w-]{2,}\.[\w-]*)",
];

/// Forms that no ordinary text has, whatever comes before them.
const UNMISTAKABLE: &[&str] = &[
    // Doorward's own keys and run tokens
    r"dw[kr]_[0-9a-f]{64}",
    // Amazon Bedrock's long-term and short-term keys, Google OAuth client secrets and NVIDIA keys
    r"ABSKQmVkcm9j[A-Za-z0-9+/]{40,}=*",
    r"bedrock-api-key-YmVkcm9j[A-Za-z0-9+/]{40,}=*",
    r"GOCSPX-[\w-]{28,}",
    r"nvapi-[\w-]{60,}",
    // GitHub's fine-grained tokens; GitLab's, which may end in a version and a checksum
    r"github_pat_[A-Za-z0-9]{22}\w{40,}",
    r"gl(?:pat|ptt|dt|rt|cbt|oas)-[\w-]{20,}(?:(?:\.[0-9a-z]{2})?\.[0-9a-z]{9}\b)?",
    // PyPI and Docker Hub
    r"pypi-AgE[\w-]{50,}",
    r"dckr_[a-z]{3}_[\w-]{27,}",
    // Webhooks: Slack's addresses and Stripe's signing secrets
    r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/([A-Za-z0-9]{20,})",
    r"hooks\.slack\.com/(?:workflows|triggers)/([A-Za-z0-9/]{43,})",
    r"whsec_[A-Za-z0-9+/]{32,}=*",
];

/// AWS and Azure keys are plain base64, and are known only by the name they are given.
const LABELS: &[&str] = &[
    "secret_access_key",
    "SECRET_ACCESS_KEY",
    "secretAccessKey",
    "SecretAccessKey",
    "Secret Access Key",
    "aws_secret_key",
    "AWS_SECRET_KEY",
    "aws_session_token",
    "AWS_SESSION_TOKEN",
    "SessionToken",
    "AccountKey",
    "SharedAccessKey",
    "AZURE_STORAGE_KEY",
];

pub fn targets() -> Result<Vec<Target>, PatternError> {
    let labelled = format!(r#"(?:{})[\\"'\]:=> \t]+([A-Za-z0-9+/]{{40,}}=*)"#, LABELS.join("|"));
    let composed = [labelled, url_password(), private_key()];
    let anywhere = UNMISTAKABLE.iter().copied().chain(composed.iter().map(String::as_str));
    let sources = TOKENS.iter().map(|&token| (token, true)).chain(anywhere.map(|s| (s, false)));
    sources
        .map(|(source, begins_word)| {
            let hir = parse(&format!("(?-u){source}"))?;
            let masked_group = hir.properties().explicit_captures_len();
            Ok(Target { masked_group, begins_word, ..Target::new(hir) })
        })
        .collect()
}

/// The label that a JSON key ends with.
pub fn label_of(key: &str) -> Option<&'static str> {
    LABELS.iter().copied().find(|label| key.ends_with(label))
}

fn url_password() -> String {
    let user = r"(?u:[A-Za-z0-9_.~%+@!*=${}\u{a1}-\u{52f}-])*";
    let any_but = |also: &str| format!(r#"(?u:[!-~\u{{a1}}-\u{{52f}}--[/@"<>{{}}\\`{also}]])"#);
    // Not a port before a query, a placeholder such as `$NAME` or `%s`, or the mask.
    let opening = format!(
        r"{}|[0-9]+{}|\$[A-Z0-9_]*{}|%{}",
        any_but(r"0-9$%\["),
        any_but("0-9?#,;|"),
        any_but("A-Z0-9_("),
        any_but("s("),
    );
    // The last `@` ends the password, unless the URL has plainly ended before it.
    let (rest, after_an_at) = (any_but(""), any_but("?#,;:'|)"));
    format!("://{user}:((?:(?:{opening}){rest}*|[0-9]+)(?:@+{after_an_at}+)*)@")
}

/// A header alone is not a key: programs that read keys are full of them.
fn private_key() -> String {
    let kind = "[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
    let base64 = "[A-Za-z0-9+/=]";
    // Between lines: white space, escapes, and the margins of listings, diffs and string literals.
    let margin = r#"[\s"',>#*|:-]|\\[nrt]?|(?u:→)"#;
    let gap = format!("(?:{margin})(?:{margin}|[0-9+/])*");
    let fields = format!(r"(?:{gap}(?:Proc-Type|DEK-Info|Version|Comment): [ -~--\\]*)*");
    let lines = format!("(?:{gap})?{base64}{{16,}}(?:{gap}{base64}{{16,}})*");
    let footer = format!("(?:{gap}{base64}+){{0,2}}(?:{gap})?-----END {kind}");
    let cut_off = format!(r"(?:\r?\n|(?:\\r)?\\n){base64}+");
    let short_lines = format!(r"[\s\\nr]*{base64}{{3}}(?:{base64}|[\s\\])*-----END {kind}");
    format!("-----BEGIN {kind}(?:{short_lines}|{fields}{lines}(?:{footer}|{cut_off})?)")
}
