//! A request's arguments: all that rules, approvers and the record see of it.

use doorward_value::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::graphql::{self, GraphqlReading};
use super::{body, form, git, host_name, path};

/// How much of a body is read before the verdict.
pub const MAX_READ_BYTES: usize = 1 << 20;

/// Every argument that a request can have.
pub(crate) const MEMBERS: [&str; 14] = [
    "method",
    "host",
    "path",
    "query",
    "body",
    "graphql",
    "git",
    "text",
    "sha256",
    "rawPath",
    "scheme",
    "websocket",
    super::FROM,
    UNREAD,
];

/// Lists the arguments that the request may have, but that could not be read.
const UNREAD: &str = "unread";

/// A request, as it arrived.
#[derive(Clone, Copy)]
pub struct HttpRequest<'a> {
    pub method: &'a str,
    /// From [`host_name`].
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    /// Whether it will travel without TLS.
    pub is_plain: bool,
    pub content_type: &'a str,
    pub content_encoding: &'a str,
    pub body: HttpBody<'a>,
}

/// As much of a request's body as is known before the verdict.
#[derive(Clone, Copy)]
pub enum HttpBody<'a> {
    Whole(&'a [u8]),
    /// More follows.
    Start(&'a [u8]),
    /// The messages of a WebSocket follow.
    WebSocket,
}

impl HttpRequest<'_> {
    pub fn name(&self) -> String {
        format!("{} {}", self.method, self.host)
    }

    pub fn arguments(&self) -> Map {
        let (decoded, kept) = (path::decoded(self.path), path::with_segments_kept(self.path));
        let loose = path::loose(&decoded);
        let (mut args, mut unread) = (Map::new(), Vec::new());
        let mut set = |name: &str, value: Value| drop(args.insert(name.to_owned(), value));
        set("method", self.method.into());
        set("host", self.host.into());
        set("path", decoded.as_str().into());
        if kept != decoded {
            set("rawPath", kept.into());
        }
        if self.is_plain {
            set("scheme", "http".into());
        }

        let query = form::read(self.query.as_bytes());
        let content = body::read(self);
        let git = git::read(self, &loose, query.as_ref(), content.bytes.as_deref());
        // No server takes a body of Git's own types for anything else.
        let is_git = matches!(git, Some(Some(_))) && body::media_type(self).starts_with(git::TYPE);
        let is_body_read = content.is_empty || content.value.is_some() || is_git;
        match graphql::read(self, &loose, query.as_ref(), &content) {
            GraphqlReading::Absent if is_body_read => {}
            GraphqlReading::Operation(operation) => set("graphql", operation),
            _ => unread.push("graphql"),
        }
        match query {
            Some(query) => set("query", query.into()),
            None => {
                set("query", self.query.into());
                unread.push("query");
            }
        }
        match git {
            Some(Some(git)) => set("git", git),
            Some(None) => unread.push("git"),
            None => {}
        }
        let text = content.text().filter(|_| !is_body_read).map(Value::from);
        match (content.value, self.body) {
            (Some(value), _) => set("body", value),
            _ if is_body_read => {}
            (None, body) => {
                unread.push("body");
                match body {
                    HttpBody::Whole(bytes) => {
                        set("sha256", hex::encode(Sha256::digest(bytes)).into())
                    }
                    HttpBody::WebSocket => set("websocket", true.into()),
                    HttpBody::Start(_) => {}
                }
                match text {
                    Some(text) => set("text", text),
                    None => unread.push("text"),
                }
            }
        }
        if !unread.is_empty() {
            set(UNREAD, unread.into());
        }
        args
    }
}

/// The arguments that a request may have, but that could not be read.
pub(crate) fn unread(args: &Value) -> &[Value] {
    args.get(UNREAD).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Whether another body would give other arguments, so that an approval covers only this one.
/// A push names the commits that it brings, and what is approved of a WebSocket is its opening.
pub(crate) fn is_bound_to_its_body(args: &Value) -> bool {
    unread(args).iter().all(|member| member != "body")
        || ["sha256", "websocket"].iter().any(|member| args.get(member).is_some())
}

/// The name and the arguments of a request that a person has typed, such as
/// `POST api.example/v1/refunds?dry=1`. `given` has further arguments, such as `body` or `git`.
pub fn typed_request(line: &str, given: &Map) -> Result<(String, Value), String> {
    let advice =
        || "write a method, a host and a path, such as `GET docs.example/guide`".to_owned();
    let (method, place) = line.trim().split_once(' ').ok_or_else(advice)?;
    let place = place.trim_start().trim_start_matches("https://");
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let (host, path) = place.find('/').map_or((place, "/"), |at| place.split_at(at));
    let host = host_name(host).filter(|_| method.bytes().all(|it| it.is_ascii_uppercase()));
    let body = given.get("body").map(Value::to_string).unwrap_or_default();
    let request = HttpRequest {
        method,
        host: &host.ok_or_else(advice)?,
        path,
        query,
        is_plain: false,
        content_type: "application/json",
        content_encoding: "",
        body: HttpBody::Whole(body.as_bytes()),
    };
    let mut args = request.arguments();
    args.extend(given.clone());
    if let Some(unread) = args.get_mut(UNREAD).and_then(Value::as_array_mut) {
        unread.retain(|member| !given.keys().any(|name| member == name.as_str()));
    }
    args.retain(|name, value| name != UNREAD || *value != json!([]));
    Ok((request.name(), args.into()))
}
