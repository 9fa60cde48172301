//! What arrives over a connection, and the address of one.

use axum::http::{HeaderMap, HeaderValue};
use base64::prelude::*;
use doorward_store::Location;
use doorward_value::json;

use crate::headers::{self, Mirrors};
use crate::jwt::Jwt;
use crate::{sse, texts, wire};

/// Events are the same however the bytes are cut, none is lost, and new data reads back.
pub fn events(input: &[u8]) -> Option<()> {
    let (mut whole, mut bytewise) = <(sse::Splitter, sse::Splitter)>::default();
    let events = whole.push(input);
    assert_eq!(input.chunks(1).flat_map(|byte| bytewise.push(byte)).collect::<Vec<_>>(), events);
    let taken = &input[..input.len() - whole.pending_bytes()];
    assert_eq!(events.concat(), String::from_utf8_lossy(taken));
    for event in &events {
        sse::id(event);
        assert_eq!(sse::data(&sse::with_data(event, &sse::data(event))), sse::data(event));
    }
    Some(())
}

/// The headers that are written for a request verify against it, and any reply can be sent on.
pub fn mcp(input: &[u8]) -> Option<()> {
    let [message, tool, header] = texts(input)?;
    let mut message = json::parse(message.as_bytes()).ok()?;
    let (Ok(mut reply) | Err(mut reply)) = wire::reply_in(message.clone());
    wire::set_meta(&mut reply, "key", true.into());
    let params = wire::take(&mut message, "params")?;
    let (mirrors, mut all) = (Mirrors::of(&json::parse(tool.as_bytes()).ok()?), HeaderMap::new());
    mirrors.write("tools/call", &params, &mut all);
    headers::verify("tools/call", &params, &all).unwrap();
    let header = HeaderValue::from_str(header).ok()?;
    all.values_mut().for_each(|value| *value = header.clone());
    mirrors.verify(&params, &all).ok()
}

/// No token is signed by a key that the fuzzer made up.
pub fn token(input: &[u8]) -> Option<()> {
    let [header, claims, signature, key] = texts(input)?;
    let [header, claims] = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    let (token, key) =
        (format!("{header}.{claims}.{signature}"), json::parse(key.as_bytes()).ok()?);
    assert!(!Jwt::parse(&token).ok()?.is_signed_by(&key));
    Some(())
}

/// Neither an address nor the refusal of one shows the password. Nothing connects.
pub fn database_url(input: &[u8]) -> Option<()> {
    const PASSWORD: &str = "qz7kq9";
    let [before, after, rest] = texts(input)?;
    // That option names a file to read.
    let given = [before, after, rest];
    given.iter().all(|it| !it.contains("qz7") && !it.contains("cert")).then_some(())?;
    let url = format!("postgres://app:{before}{PASSWORD}{after}@{rest}");
    let shown =
        Location::postgres(&url).map_or_else(|error| error.to_string(), |it| it.to_string());
    assert!(!shown.contains(PASSWORD), "{url} is shown as {shown}");
    Some(())
}
