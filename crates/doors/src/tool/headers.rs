//! The HTTP headers of MCP, and those in which the stateless era repeats parts of a request.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use base64::prelude::*;
use doorward_value::Value;

pub(super) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(super) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// Servers take about a hundred headers, and a `HeaderMap` panics at tens of thousands.
const MAX_MIRRORS: usize = 64;

/// The arguments that a tool's schema marks with `x-mcp-header`: each header, and the keys that
/// lead to its value.
#[derive(Clone, Default)]
pub(super) struct Mirrors(Vec<(HeaderName, Vec<String>)>);

impl Mirrors {
    pub(super) fn of(tool: &Value) -> Self {
        let mut mirrors = Self::default();
        mirrors.collect(&tool["inputSchema"], &mut Vec::new());
        mirrors
    }

    fn collect<'a>(&mut self, schema: &'a Value, path: &mut Vec<&'a str>) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            path.push(key);
            let name = property["x-mcp-header"].as_str().filter(|name| !name.is_empty());
            let name = name.filter(|_| self.0.len() < MAX_MIRRORS);
            if let Some(name) = name.and_then(|name| format!("mcp-param-{name}").parse().ok()) {
                self.0.push((name, path.iter().map(|&key| key.to_owned()).collect()));
            }
            self.collect(property, path);
            path.pop();
        }
    }

    /// Each header that a request repeats, with the value in the body.
    fn repeated<'a>(
        &'a self,
        params: &'a Value,
    ) -> impl Iterator<Item = (&'a HeaderName, &'a Value)> {
        self.0.iter().map(|(name, path)| {
            (name, path.iter().fold(&params["arguments"], |value, key| &value[key]))
        })
    }

    /// Sets the headers that go with a request.
    pub(super) fn write(&self, method: &str, params: &Value, headers: &mut HeaderMap) {
        headers.insert(METHOD, encode(method));
        if let Some(name) = name_in(method, params) {
            headers.insert(NAME, encode(name));
        }
        for (name, value) in self.repeated(params) {
            headers.extend(text_of(value).map(|text| (name.clone(), encode(&text))));
        }
    }

    /// Says which header is missing, or differs from the arguments.
    pub(super) fn verify(&self, params: &Value, headers: &HeaderMap) -> Result<(), String> {
        self.repeated(params).try_for_each(|(name, value)| {
            let given = headers.get(name).map(decode);
            let same_number = given.as_ref().zip(value.as_f64()).is_some_and(|(given, number)| {
                given.as_ref().and_then(|text| text.parse().ok()) == Some(number)
            });
            (same_number || given == text_of(value).map(Some))
                .then_some(())
                .ok_or_else(|| mismatch(name))
        })
    }
}

/// As [`Mirrors::verify`], for the headers that every request has.
pub(super) fn verify(method: &str, params: &Value, headers: &HeaderMap) -> Result<(), String> {
    if headers.get(METHOD).is_none_or(|given| given != method) {
        return Err(mismatch(&METHOD));
    }
    match name_in(method, params) {
        Some(name) if headers.get(NAME).and_then(decode).as_deref() != Some(name) => {
            Err(mismatch(&NAME))
        }
        _ => Ok(()),
    }
}

pub(super) fn mismatch(name: &HeaderName) -> String {
    format!("the header `{name}` is missing, or differs from the body")
}

fn name_in<'a>(method: &str, params: &'a Value) -> Option<&'a str> {
    match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        _ => None,
    }
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub(super) fn encode(text: &str) -> HeaderValue {
    let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let value = if printable && text.trim() == text && wrapped(text).is_none() {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::from_str(&format!("=?base64?{}?=", BASE64_STANDARD.encode(text)))
    };
    value.expect("it is printable ASCII")
}

fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(digits) => String::from_utf8(BASE64_STANDARD.decode(digits).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::*;

    #[test]
    fn a_schema_cannot_ask_for_any_number_of_headers() {
        let names = || (0..1000).map(|n| format!("h{n}"));
        let marked: Value =
            names().map(|name| (name.clone(), json!({"x-mcp-header": name}))).collect();
        let arguments: Value = names().map(|name| (name, 1)).collect();
        let (tool, mut headers) =
            (json!({"inputSchema": {"properties": marked}}), HeaderMap::new());
        Mirrors::of(&tool).write("tools/call", &json!({"arguments": arguments}), &mut headers);
        assert_eq!(headers.len(), 1 + MAX_MIRRORS);
    }

    #[test]
    fn what_is_written_verifies_and_nothing_else_does() {
        let marked = json!({"properties": {"to": {"x-mcp-header": "To"}}});
        let mirrors = Mirrors::of(&json!({"inputSchema": {"properties": {"mail": marked}}}));
        let params =
            |to: &Value| json!({"name": to.to_string(), "arguments": {"mail": {"to": to}}});
        let values =
            json!(["plain", " padded ", "a\r\nb", "世界", "=?base64?YQ==?=", 7, true, null]);
        for value in values.as_array().unwrap() {
            let mut headers = HeaderMap::new();
            mirrors.write("tools/call", &params(value), &mut headers);
            for other in values.as_array().unwrap() {
                assert_eq!(mirrors.verify(&params(other), &headers).is_ok(), other == value);
                assert_eq!(verify("tools/call", &params(other), &headers).is_ok(), other == value);
            }
        }
    }
}
