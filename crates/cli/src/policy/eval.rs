//! `doorward policy eval`.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use doorward_gate::files::read_text;
use doorward_policy::{Documents, Source};
use doorward_value::{Value, json};

use crate::input::{MAX_JSON_BYTES, object};
use crate::output::{self, ExitStatus};
use crate::policy_file::warn;

/// Each line that is not blank gets one line of output, so the two can be matched up.
pub fn run(files: &[PathBuf]) -> Result<ExitStatus> {
    let source = |file: &PathBuf| {
        let name = file.display().to_string();
        Ok(Source { text: read_text(file).with_context(|| format!("cannot read {name}"))?, name })
    };
    let documents = Documents::load(&files.iter().map(source).collect::<Result<Vec<_>>>()?)?;
    warn(documents.warnings());
    let (mut input, mut out) = (
        BufReader::with_capacity(1 << 16, io::stdin().lock()),
        BufWriter::new(io::stdout().lock()),
    );
    let (mut line, mut exit) = (Vec::new(), ExitStatus::Success);
    for number in 1_u64.. {
        // A program that waits for each answer gets it; a file is answered in bulk.
        if input.buffer().is_empty() {
            out.flush()?;
        }
        line.clear();
        match input.by_ref().take(MAX_JSON_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => break,
            MAX_JSON_BYTES => {
                anyhow::bail!("line {number} is longer than {} MiB", MAX_JSON_BYTES >> 20)
            }
            _ => {}
        }
        let text = str::from_utf8(&line)
            .context("not UTF-8")
            .map(|text| text.trim_start_matches('\u{feff}').trim());
        if text.as_ref().is_ok_and(|text| text.is_empty()) {
            continue;
        }
        match text.and_then(object) {
            Ok(context) => {
                serde_json::to_writer(&mut out, &documents.evaluate(&Value::Object(context)))
                    .map_err(io::Error::from)?
            }
            Err(error) => {
                let error = format!("line {number}: {error:#}");
                output::note(&format!("error: {error}"));
                write!(
                    out,
                    "{}",
                    json!({"allowed": false, "action": "deny", "matched_rule": null, "error": error})
                )?;
                exit = ExitStatus::BadInput;
            }
        }
        writeln!(out)?;
    }
    out.flush()?;
    Ok(exit)
}
