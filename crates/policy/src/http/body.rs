//! A body as JSON or as a form. One that servers could read in two ways is not read at all.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;

use doorward_value::{Key, Value, json};

use super::arguments::{HttpBody, HttpRequest, MAX_READ_BYTES};
use super::form;

/// What could be made of a body.
pub(super) struct BodyReading<'a> {
    pub is_empty: bool,
    /// All of it, with its content encoding undone.
    pub bytes: Option<Cow<'a, [u8]>>,
    pub value: Option<Value>,
}

impl BodyReading<'_> {
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes.as_deref()?).ok().filter(|text| !text.contains('\0'))
    }
}

pub(super) fn read<'a>(request: &HttpRequest<'a>) -> BodyReading<'a> {
    let bytes = match request.body {
        HttpBody::Whole([]) => {
            return BodyReading { is_empty: true, bytes: Some(Cow::Borrowed(&[])), value: None };
        }
        HttpBody::Whole(bytes) if is_utf8(request) => unpacked(bytes, request.content_encoding),
        _ => None,
    };
    let value = bytes.as_deref().and_then(|bytes| value(bytes, &media_type(request)));
    BodyReading { is_empty: false, bytes, value }
}

/// In lower case, with no parameters.
pub(super) fn media_type(request: &HttpRequest) -> String {
    request.content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn is_utf8(request: &HttpRequest) -> bool {
    let parameters = request.content_type.to_ascii_lowercase().replace(['"', ' ', '\t'], "");
    let mut charsets = parameters.split(';').filter(|it| it.starts_with("charset"));
    charsets.all(|it| matches!(it, "charset=utf-8" | "charset=utf8" | "charset=us-ascii"))
}

fn unpacked<'a>(bytes: &'a [u8], encoding: &str) -> Option<Cow<'a, [u8]>> {
    let decoder: Box<dyn Read> = match encoding.to_ascii_lowercase().as_str() {
        "" | "identity" => return Some(bytes.into()),
        "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        "deflate" => Box::new(flate2::read::ZlibDecoder::new(bytes)),
        _ => return None,
    };
    let mut plain = Vec::new();
    decoder.take(MAX_READ_BYTES as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() <= MAX_READ_BYTES).then_some(plain.into())
}

fn value(bytes: &[u8], media_type: &str) -> Option<Value> {
    let is_declared_json = media_type.ends_with("/json")
        || media_type.ends_with("+json")
        || media_type.starts_with("application/x-amz-json");
    // Many servers read JSON whatever its type says, and `curl -d` calls everything a form.
    let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let looks_like_json = matches!(start.first(), Some(b'{' | b'['));
    let may_be_form = matches!(media_type, "" | "application/x-www-form-urlencoded");
    if is_declared_json || looks_like_json {
        let is_ambiguous =
            may_be_form && bytes.contains(&b'=') || media_type.starts_with("multipart/");
        json::parse(bytes).ok().filter(|value| !is_ambiguous && !has_twin_keys(value))
    } else if may_be_form && !media_type.is_empty() {
        form::read(bytes).map(Value::Object)
    } else {
        None
    }
}

/// Some parsers ignore a key's case, and would take `Amount` for the `amount` that a rule has read.
fn has_twin_keys(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_twin_keys),
        Value::Object(members) => {
            let is_plain =
                |key: &Key| key.bytes().all(|it| it.is_ascii() && !it.is_ascii_uppercase());
            let folded = || members.keys().map(|key| key.to_uppercase().to_lowercase());
            !members.keys().all(is_plain) && folded().collect::<HashSet<_>>().len() < members.len()
                || members.values().any(has_twin_keys)
        }
        _ => false,
    }
}
