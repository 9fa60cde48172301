//! One libFuzzer target for all of Doorward's parsers. The variable `PARSER` picks one.

#![no_main]
#![allow(dead_code, unused_imports, reason = "private modules are compiled in whole")]

mod content;
mod ledger;
mod policy;
mod protocols;

// These are private to their crates, so they are compiled here a second time.
#[path = "../../crates/doors/src/tool/headers.rs"]
mod headers;
#[path = "../../crates/web/src/oidc/jwt.rs"]
mod jwt;
mod model;
#[path = "../../crates/policy/src/data/number.rs"]
mod number;
#[path = "../../crates/policy/src/data/text.rs"]
mod provenance;
#[path = "../../crates/doors/src/sse.rs"]
mod sse;
#[path = "../../crates/doors/src/tool/wire.rs"]
mod wire;

use std::sync::LazyLock;

/// Panics where a property fails, and gives `None` for input that its parser refuses.
type Check = fn(&[u8]) -> Option<()>;

const PARSERS: [(&str, Check); 18] = [
    ("policy", policy::file),
    ("cel", policy::expression),
    ("agt", policy::document),
    ("python-regex", policy::python_pattern),
    ("number", policy::numbers),
    ("shell", policy::shell_line),
    ("json", content::strict_json),
    ("redact", content::text),
    ("redact-json", content::in_json),
    ("provenance", content::tokens_and_links),
    ("sse", protocols::events),
    ("model-stream", model::stream),
    ("mcp", protocols::mcp),
    ("jwt", protocols::token),
    ("postgres", protocols::database_url),
    ("note", ledger::note),
    ("witness", ledger::witness_request),
    ("bundle", ledger::bundle),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHECK: LazyLock<Check> = LazyLock::new(|| {
        let name = std::env::var("PARSER").unwrap_or_default();
        PARSERS.iter().find(|(listed, _)| *listed == name).expect("no such parser").1
    });
    CHECK(input);
});

/// The input as `N` texts, parted by the byte 0xFF, which UTF-8 never has. Missing ones are empty.
fn texts<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    let mut texts = [""; N];
    for (text, part) in texts.iter_mut().zip(input.splitn(N, |&byte| byte == 0xff)) {
        *text = str::from_utf8(part).ok()?;
    }
    Some(texts)
}

/// What `jwt` needs of the gate.
enum Error {
    BadToken(&'static str),
}
type Result<T> = std::result::Result<T, Error>;
