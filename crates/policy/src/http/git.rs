//! Git's smart HTTP protocol: which service a request is for, and which refs a push changes.

use doorward_value::{Map, Value, json};

use super::arguments::{HttpBody, HttpRequest};
use super::body;

/// How the protocol's media types start.
pub(super) const TYPE: &str = "application/x-git-";
const FETCH: &str = "git-upload-pack";
const PUSH: &str = "git-receive-pack";

/// `None` if the request is not Git's, and `Some(None)` if it is a push that cannot be read.
/// `whole` is the decoded body, if all of it is known.
pub(super) fn read(
    request: &HttpRequest,
    loose_path: &str,
    query: Option<&Map>,
    whole: Option<&[u8]>,
) -> Option<Option<Value>> {
    let without_updates = |service: &str| Some(Some(json!({"service": service, "updates": []})));
    if loose_path.ends_with(PUSH) || body::media_type(request).contains(PUSH) {
        let start = match request.body {
            HttpBody::Start(start) if request.content_encoding.is_empty() => Some(start),
            _ => whole,
        };
        Some(start.and_then(push))
    } else if loose_path.ends_with(FETCH) {
        without_updates(FETCH)
    } else if loose_path.ends_with("/info/refs") {
        without_updates([FETCH, PUSH].into_iter().find(|service| {
            query.and_then(|query| query.get("service")).is_some_and(|asked| asked == service)
        })?)
    } else {
        None
    }
}

/// The commands that open a push. Before a large one, Git sends a probe with none.
fn push(mut bytes: &[u8]) -> Option<Value> {
    let (mut updates, mut has_options) = (Vec::new(), false);
    for line in packets(&mut bytes)? {
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        has_options |= capabilities.split_whitespace().any(|it| it == "push-options");
        if command.strip_prefix("shallow ").is_some_and(is_object_id) {
            continue;
        }
        // A signed push has its commands inside a certificate, and so ends here.
        let [old, new, name] = command.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_name = name.starts_with("refs/") && !name.contains(char::is_control);
        let is_plain = name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
        if !(is_object_id(old) && is_object_id(new) && is_name && is_plain) {
            return None;
        }
        let [old, new] = [old, new].map(str::to_ascii_lowercase);
        updates.push(json!({"ref": name, "old": old, "new": new}));
    }
    let mut git = json!({"service": PUSH, "updates": updates});
    if has_options {
        git["options"] = packets(&mut bytes)?.into();
    }
    Some(git)
}

/// Takes the lines up to the next flush packet.
fn packets<'a>(bytes: &mut &'a [u8]) -> Option<Vec<&'a str>> {
    let mut lines = Vec::new();
    loop {
        let (length, rest) = bytes.split_at_checked(4)?;
        let length = hex::decode(length).ok()?.try_into().map(u16::from_be_bytes).ok()?;
        if length == 0 {
            *bytes = rest;
            return Some(lines);
        }
        let (line, rest) = rest.split_at_checked(usize::from(length).checked_sub(4)?)?;
        let line = str::from_utf8(line).ok()?;
        lines.push(line.strip_suffix('\n').unwrap_or(line));
        *bytes = rest;
    }
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
