//! JSON that a person gives a command.

use anyhow::{Context, Result, bail};
use doorward_policy::json;
use serde_json::{Map, Value};

/// The same as for a request's body.
pub const MAX_JSON_BYTES: usize = 32 << 20;

/// As [`object`], where `-` stands for standard input.
pub fn object_or_input(text: &str) -> Result<Map<String, Value>> {
    match text {
        "-" => object(&doorward_gate::folder::text_of(std::io::stdin(), MAX_JSON_BYTES)?),
        _ => object(text),
    }
}

/// A JSON object as a person typed or saved it.
pub fn object(text: &str) -> Result<Map<String, Value>> {
    match json::parse(text.trim_start_matches('\u{feff}').as_bytes()).context("not valid JSON")? {
        Value::Object(members) => Ok(members),
        _ => bail!("not a JSON object"),
    }
}
