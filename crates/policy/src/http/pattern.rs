//! Patterns such as `GET docs.example/*`, and the presets that stand for several.

use std::sync::LazyLock;

use doorward_value::Value;

use super::{hosts, path};
use crate::data::name::glob;
use crate::syntax::mistake::{Mistake, listing, quoted};
use crate::syntax::yaml::Spot;
use crate::verdict::Objection;
use crate::{Code, Layer};

/// These would echo a credential, or open a tunnel that nothing judges.
const NEVER_GRANTED: [&str; 3] = ["CONNECT", "TRACE", "TRACK"];

static PRESETS: LazyLock<Vec<(&str, Vec<RequestPattern>)>> = LazyLock::new(|| {
    let pattern = |line: &str| {
        let plain = line.strip_suffix(" only-queries");
        let pattern = RequestPattern::parse(plain.unwrap_or(line)).expect("the presets are valid");
        RequestPattern { only_queries: plain.is_some(), ..pattern }
    };
    let blocks = include_str!("presets.txt").split("\n\n").filter(|it| it.starts_with('@'));
    let blocks = blocks.filter_map(|block| block.split_once('\n'));
    blocks.map(|(name, lines)| (name, lines.lines().map(pattern).collect())).collect()
});

/// The requests that an `http` list names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestPatterns {
    pub(crate) patterns: Vec<RequestPattern>,
    written: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestPattern {
    pub method: String,
    pub host: String,
    port: Option<u16>,
    path: String,
    with_segments_kept: String,
    pub loose_path: String,
    /// Patterns for the names of the calls that it can cover, for the index of rules.
    pub names: Vec<String>,
    /// Only GraphQL queries, since reading and writing share one method and path there.
    only_queries: bool,
}

/// The arguments that patterns look at.
struct RequestLine<'a> {
    method: &'a str,
    host: &'a str,
    port: Option<u16>,
    path: &'a str,
    args: &'a Value,
}

impl<'a> RequestLine<'a> {
    fn of(args: &'a Value) -> Self {
        let text = |member| args.get(member).and_then(Value::as_str).unwrap_or_default();
        let (host, port) = hosts::split_port(text("host"));
        Self { method: text("method"), host, port, path: text("path"), args }
    }
}

impl RequestPatterns {
    pub(crate) fn compile(written: &[String], list: Spot) -> Result<Self, Mistake> {
        let mut patterns = Vec::new();
        for (text, spot) in written.iter().zip(list.items()) {
            patterns.extend(RequestPattern::expand(text).map_err(|why| {
                let mistake = spot.mistake(format!("{} {why}", quoted(text)));
                let presets: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
                mistake.help(format!(
                    "write a method or `*`, a host and a path, such as `GET docs.example/*`, or \
                     one of the presets {}",
                    listing(&presets)
                ))
            })?);
        }
        Ok(Self { patterns, written: written.to_vec() })
    }

    pub(crate) fn join(&mut self, other: Self) {
        self.patterns.extend(other.patterns);
        self.written.extend(other.written);
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The ports that it names. Without one, a pattern means 443 and 80.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.patterns.iter().filter_map(|pattern| pattern.port)
    }

    /// How a rule reads its list, which is widely.
    pub(crate) fn cover(&self, args: &Value) -> bool {
        let request = RequestLine::of(args);
        let mut near = self.patterns.iter().filter(|pattern| {
            pattern.fits_method_and_host(&request)
                && pattern.port.is_none_or(|port| request.port == Some(port))
        });
        near.any(|pattern| {
            let loose = path::loose(request.path);
            glob(&pattern.path, request.path)
                || glob(&pattern.loose_path, &loose)
                || glob(&pattern.loose_path, &(loose + "/"))
        })
    }

    /// How a grant reads its list, which is narrowly. `holder` starts the reason, which names no
    /// path, since a reason cannot be erased.
    pub(crate) fn grant(&self, args: &Value, holder: impl Fn() -> String) -> Result<(), Objection> {
        let request = RequestLine::of(args);
        let admits = |patterns: &[RequestPattern]| patterns.iter().any(|it| it.admits(&request));
        let reason = if let Some(fault) = path::fault(request.path) {
            format!("A path {fault} is never granted. Write the path plainly.")
        } else if NEVER_GRANTED.contains(&request.method) {
            format!("The method {} is never granted.", request.method)
        } else if admits(&self.patterns) {
            return Ok(());
        } else {
            let preset = PRESETS.iter().find(|(_, patterns)| admits(patterns));
            let wide =
                format!("{} {}/*", request.method, args["host"].as_str().unwrap_or_default());
            let advice = match self.written.as_slice() {
                [] => "Go on without it, or ask the person you work for.".to_owned(),
                granted => format!("It has: {}.", listing(granted)),
            };
            format!(
                "{} is not granted this request, which needs a grant under `http` such as {}`{wide}`. {advice}",
                holder(),
                preset.map_or_else(String::new, |(name, _)| format!("`{name}` or ")),
            )
        };
        Err(Objection::deny(Layer::Grant, Code::HttpNotGranted, reason))
    }
}

/// The first preset that admits a request.
pub(crate) fn preset_for(args: &Value) -> Option<&'static str> {
    let request = RequestLine::of(args);
    let admits = |patterns: &[RequestPattern]| patterns.iter().any(|it| it.admits(&request));
    PRESETS.iter().find(|(_, patterns)| admits(patterns)).map(|(name, _)| *name)
}

/// Whether any grant could admit a request.
pub fn is_grantable(args: &Value) -> bool {
    let request = RequestLine::of(args);
    path::fault(request.path).is_none() && !NEVER_GRANTED.contains(&request.method)
}

impl RequestPattern {
    /// What one item of a list stands for.
    pub fn expand(text: &str) -> Result<Vec<Self>, &'static str> {
        if !text.starts_with('@') {
            return Ok(vec![Self::parse(text)?]);
        }
        let preset = PRESETS.iter().find(|(name, _)| *name == text);
        preset.map(|(_, patterns)| patterns.clone()).ok_or("is not a preset")
    }

    /// Whether it covers all that `other` does, as rules read them.
    pub fn contains(&self, other: &Self) -> bool {
        glob(&self.method, &other.method)
            && glob(&self.host, &other.host)
            && self.port.is_none_or(|port| other.port == Some(port))
            && (glob(&self.loose_path, &other.loose_path) || self.loose_path == "/*")
    }

    /// Whether it admits all that `other` does, as grants read them.
    pub fn admits_all_of(&self, other: &Self) -> bool {
        (glob(&self.method, &other.method) || self.method == "GET" && other.method == "HEAD")
            && glob(&self.host, &other.host)
            && self.port == other.port
            && glob(&self.path, &other.path)
            && (other.only_queries || !self.only_queries)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (method, place) = text.trim().split_once(' ').ok_or("has no method")?;
        let place = place.trim_start();
        if method != "*" && !method.bytes().all(|it| it.is_ascii_uppercase() || it == b'-') {
            return Err("needs one method, in capitals");
        }
        if NEVER_GRANTED.contains(&method) {
            return Err("has a method that the door never sends");
        }
        let (host, raw) = place.find('/').map_or((place, "/*"), |at| place.split_at(at));
        if host.ends_with(':') && raw.starts_with("//") {
            return Err("takes no `https://`");
        }
        if raw.contains(['?', '#']) {
            return Err("takes no query; a rule's `when` can read `args.query`");
        }
        let host = hosts::host_pattern(host).ok_or("has no valid host")?;
        let (host, port) = hosts::split_port(&host);
        let path = path::decoded(raw);
        if path::fault(&path).is_some() {
            return Err("has a path that no request may have");
        }
        let methods = if method == "GET" { &["GET", "HEAD"][..] } else { &[method] };
        Ok(Self {
            names: methods.iter().map(|method| format!("{method} {host}*")).collect(),
            method: method.to_owned(),
            host: host.to_owned(),
            port,
            with_segments_kept: path::with_segments_kept(raw),
            loose_path: path::loose(&path),
            path,
            only_queries: false,
        })
    }

    fn fits_method_and_host(&self, request: &RequestLine) -> bool {
        (glob(&self.method, request.method) || self.method == "GET" && request.method == "HEAD")
            && glob(&self.host, request.host)
    }

    fn admits(&self, request: &RequestLine) -> bool {
        let raw = request.args.get("rawPath").and_then(Value::as_str);
        self.fits_method_and_host(request)
            && self.port == request.port
            && glob(&self.path, request.path)
            && glob(&self.with_segments_kept, raw.unwrap_or(request.path))
            && (!self.only_queries || request.args["graphql"]["type"] == "query")
    }
}
