//! `doorward policy lint`.

use anyhow::Result;
use doorward_gate::files::read_text;
use doorward_policy::{Documents, Source};
use doorward_value::json;

use super::Draft;
use crate::output::{self, ExitStatus, count};
use crate::policy_file::load_quietly;

pub fn run(draft: &Draft) -> Result<ExitStatus> {
    let file = draft.path();
    let findings = match load_quietly(file) {
        Ok(policy) => policy.lint(),
        // It may be an AGT document on its own.
        Err(error) => {
            let source =
                read_text(file).map(|text| Source { name: file.display().to_string(), text });
            source.ok().and_then(|source| Documents::lint(&[source]).ok()).ok_or(error)?
        }
    };
    if draft.json {
        output::json(&json!({"findings": findings}))?;
    } else {
        for finding in &findings {
            finding.mistake.to_string().lines().chain([""]).try_for_each(output::line)?;
        }
        say!("{}", count(findings.len() as u64, "finding"))?;
    }
    Ok(if findings.is_empty() { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
}
