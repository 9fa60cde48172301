//! The header in which a key with several agents names the one that acts.

use axum::http::HeaderMap;

use crate::Problem;

pub const NAME: &str = "Doorward-Agent";
pub const HELP: &str = "Which of a key's agents acts, where it has several";

pub fn read(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let agent = headers.get(NAME).map(|agent| str::from_utf8(agent.as_bytes())).transpose();
    agent.map_err(|_| Problem::invalid(format!("the header `{NAME}` must be UTF-8")))
}
