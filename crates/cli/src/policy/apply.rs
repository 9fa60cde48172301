//! `doorward policy apply`.

use anyhow::Result;
use doorward_gate::PolicyVersion;
use doorward_server::api::PolicyFiles;
use doorward_server::api::TeamList;
use doorward_value::json;

use super::team::Tried;
use super::{Draft, replay};
use crate::output::{self, ExitStatus};
use crate::place::InstallationArgs;
use crate::policy_file::own_files;

pub fn run(
    draft: &Draft,
    team: Option<&str>,
    yes: bool,
    base: Option<String>,
    place: &InstallationArgs,
) -> Result<ExitStatus> {
    let policy = draft.load(team, place)?;
    // The replay and the question take time. A policy that cannot be read can still be replaced.
    let is_base_given = base.is_some();
    let base = base.or_else(|| place.policy(team, None).ok()?.base);
    let preview = replay::preview(&policy, place);
    if let Some(preview) = preview.as_ref().ok().filter(|it| it.calls > 0 && !draft.json) {
        replay::print(preview)?;
        say!()?;
        if !yes && !replay::is_confirmed(preview)? {
            say!("Nothing was applied.")?;
            return Ok(ExitStatus::DeniedOrDamaged);
        }
    }
    let bases = base.clone().map(|base| vec![base]);
    let (version, teams): (PolicyVersion, _) = match policy {
        Tried::Here(policy) => place.local().act(async |gate, operator| {
            let version = if team.is_some() {
                gate.policies.apply_to_team(operator, *policy, bases).await?
            } else {
                gate.installation().note_own_files(own_files(Some((draft.path(), &policy))))?;
                gate.policies.apply_on(operator, *policy, bases).await?
            };
            let teams =
                if team.is_none() { gate.policies.teams(operator).await.ok() } else { None };
            Ok((version, teams))
        })?,
        Tried::ByServer { remote, path, files } => {
            let version = remote.submit(
                reqwest::Method::PUT,
                &path,
                &PolicyFiles { files, base: base.clone() },
            )?;
            (version, remote.get("/v1/teams", &()).ok().map(|it: TeamList| it.teams))
        }
    };
    // A policy must be able to change whatever state the log is in, so this is only noted.
    let preview = preview
        .inspect_err(|error| output::note(&format!("warning: nothing was replayed: {error:#}")))
        .ok();
    // A narrower root takes effect at once, so its author hears what that leaves without effect.
    for it in teams.iter().flatten().filter(|it| team.is_none_or(|team| team == it.name)) {
        it.warnings
            .iter()
            .for_each(|warning| output::note(&format!("warning: team {}: {warning}", it.name)));
    }
    if team.is_none() {
        place.local_or_remote()?.warn_of_lockout();
    }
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
            let team = team.map(|team| format!(" --team {team}")).unwrap_or_default();
            say!("It replaces {base}; `doorward audit policy {base}{team}` prints that.")?;
        }
    }
    Ok(ExitStatus::Success)
}
