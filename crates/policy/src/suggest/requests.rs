//! Grants for the HTTP requests that were seen.

use doorward_content::holds_mask;
use doorward_value::Value;

use crate::http::pattern;

/// A preset if one admits the request, and otherwise its method, host and path. From the first
/// segment that looks like an id, any path is granted, since the next call will have another.
pub(super) fn grant_for(args: &Value) -> Result<String, &'static str> {
    let [Some(method), Some(host), Some(path)] =
        ["method", "host", "path"].map(|it| args[it].as_str())
    else {
        return Err("the request's path is not on record");
    };
    if !pattern::is_grantable(args) || holds_mask(host) {
        return Err("the request's method, host or path cannot be granted");
    }
    if let Some(preset) = pattern::preset_for(args) {
        return Ok(preset.to_owned());
    }
    let is_version = |it: &str| it.starts_with('v') && it.len() <= 3;
    let is_word = |segment: &&str| {
        let is_plain = |it: char| it.is_ascii_alphabetic() || "-_.~".contains(it);
        segment.chars().all(|it| is_plain(it) || it.is_ascii_digit() && is_version(segment))
    };
    let path = args["rawPath"].as_str().unwrap_or(path);
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let kept = segments.iter().take_while(|it| is_word(it)).count();
    let kept = segments[..kept]
        .iter()
        .position(|it| it.is_empty())
        .map_or(kept, |at| at + usize::from(at + 1 == segments.len()));
    let rest = (kept < segments.len()).then_some(&"*");
    let path: Vec<_> = segments[..kept].iter().chain(rest).copied().collect();
    Ok(format!("{method} {host}/{}", path.join("/")))
}
