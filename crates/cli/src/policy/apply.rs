//! `doorward policy apply`.

use anyhow::Result;
use doorward_gate::PolicyVersion;
use doorward_server::api::PolicyFiles;
use serde_json::json;

use super::{Draft, replay};
use crate::output::{self, ExitStatus};
use crate::place::{InstallationArgs, LocalOrRemote};
use crate::policy_file::own_files;

pub fn run(
    draft: &Draft,
    yes: bool,
    base: Option<String>,
    place: &InstallationArgs,
) -> Result<ExitStatus> {
    let policy = draft.load()?;
    // The replay and the question take time. A policy that cannot be read can still be replaced.
    let is_base_given = base.is_some();
    let base = base.or_else(|| place.policy(None).ok()?.base);
    let preview = replay::preview(&policy, place);
    if let Some(preview) = preview.as_ref().filter(|it| it.calls > 0 && !draft.json) {
        replay::print(preview)?;
        say!()?;
        if !yes && !replay::is_confirmed(preview)? {
            say!("Nothing was applied.")?;
            return Ok(ExitStatus::DeniedOrDamaged);
        }
    }
    let version: PolicyVersion = match place.local_or_remote()? {
        LocalOrRemote::Local(local) => {
            let files = own_files(Some((draft.path(), &policy)));
            local.act(async |gate, operator| {
                gate.installation().note_own_files(files)?;
                Ok(gate
                    .policies
                    .apply_on(operator, policy, base.clone().map(|base| vec![base]))
                    .await?)
            })?
        }
        LocalOrRemote::Remote(remote) => remote.submit(
            reqwest::Method::PUT,
            "/v1/policy",
            &PolicyFiles { files: policy.sources().files.clone(), base: base.clone() },
        )?,
    };
    if draft.json {
        let mut applied = json!(version);
        applied["replay"] = json!(preview);
        output::json(&applied)?;
    } else {
        say!(
            "Policy {} is active, applied by {} at {}.",
            version.hash,
            version.by,
            output::time(version.applied)
        )?;
        if let Some(base) = base.filter(|base| !is_base_given && *base != version.hash) {
            say!("It replaces {base}; `doorward audit policy {base}` prints that.")?;
        }
    }
    Ok(ExitStatus::Success)
}
