//! What a person gives a command: JSON, times, keys and checkpoints.

use std::path::Path;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use doorward_ledger::{Checkpoint, VerifierKey};
use doorward_value::{Map, Value, json};

/// The same as for a request's body.
pub const MAX_JSON_BYTES: usize = 32 << 20;

/// As [`object`], where `-` stands for standard input.
pub fn object_or_input(text: &str) -> Result<Map> {
    match text {
        "-" => object(&doorward_gate::files::text_of(std::io::stdin(), MAX_JSON_BYTES)?),
        _ => object(text),
    }
}

/// A JSON object as a person typed or saved it.
pub fn object(text: &str) -> Result<Map> {
    match json::parse(text.trim_start_matches('\u{feff}').as_bytes()).context("not valid JSON")? {
        Value::Object(members) => Ok(members),
        _ => bail!("not a JSON object"),
    }
}

/// A key as it is written, or the file that holds one.
pub fn verifier_key(text: &str) -> Result<VerifierKey> {
    if Path::new(text).is_file() {
        return Ok(tidied(text)?.parse()?);
    }
    text.parse().map_err(|error| anyhow::anyhow!("no such file, and {error}"))
}

pub fn checkpoint_file(file: &str) -> Result<Checkpoint> {
    Ok(format!("{}\n", tidied(file)?.trim()).parse()?)
}

/// A small file, as it was before an editor or a mail program saved it again.
fn tidied(file: &str) -> Result<String> {
    let text = doorward_gate::files::read_text(file)?;
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    Ok(lines.join("\n"))
}

/// A time in RFC 3339, a date or a time in UTC, or an age such as `90m`.
pub fn moment(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let midnight = || text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0);
    let in_utc = || {
        text.replace(' ', "T")
            .parse::<NaiveDateTime>()
            .ok()
            .or_else(midnight)
            .map(|time| time.and_utc())
    };
    let ago = || {
        Utc::now().checked_sub_signed(
            chrono::TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?,
        )
    };
    text.parse()
        .ok()
        .or_else(in_utc)
        .or_else(ago)
        .ok_or("expected a time such as 2027-01-02T09:30:00Z, a date, or an age such as 2h or 30d")
}
