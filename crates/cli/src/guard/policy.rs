//! The policy of a coding agent on this machine's own installation.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use doorward_gate::files;
use doorward_policy::Policy;
use doorward_value::{Map, json};

use super::servers::PersonsServers;
use super::{GuardedHost, git};
use crate::coding_policy::CodingPolicy;
use crate::hosts::{OwnProvider, PROVIDERS_FILE, project_of};
use crate::output;
use crate::place::{short_hash, state_folder};
use crate::policy_file::{self, DEFAULT_FILE};
use crate::run::RunOptions;

/// The servers and hosts that come from the person's own settings.
const BROUGHT: &str = "your-settings.yaml";

impl GuardedHost {
    /// `None` where `doorward run` has a policy that needs nothing added.
    pub(super) fn own_policy(
        &mut self,
        options: &RunOptions,
        provider: &OwnProvider,
        servers: &mut PersonsServers,
        remotes: &[git::GitRemote],
    ) -> Result<Option<CodingPolicy>> {
        let file = options.policy.clone().or(found_policy()?);
        if file.is_none() && !self.brings_all {
            return Ok(None);
        }
        let root = file.as_deref().unwrap_or(DEFAULT_FILE.as_ref());
        ensure!(file.is_none() || root.exists(), "there is no policy {}", root.display());
        let mut own = CodingPolicy::load(root, provider.file(self.host, ""))?;
        if own.policy.agents().next().is_none() {
            own.include_starter()?;
        }
        policy_file::warn(own.policy.warnings());
        let agent = self.choose_agent(&own.policy, root)?;
        own.admit_providers(&agent)?;
        if !self.brings_all {
            return Ok(Some(own).filter(CodingPolicy::has_providers));
        }
        ensure!(
            !own.policy.settings().sandboxes.of(&agent).own.unconfined,
            "the policy leaves `{agent}` unconfined; without a sandbox, use hooks: `doorward init --{}`",
            self.host.about().agent
        );
        if file.is_some() && options.policy.is_none() {
            ask_consent(root, &own.policy)?;
        }
        let (mut brought, hosts) = (servers.import(&own.policy)?, git::hosts(remotes, &own.policy));
        let (listed, new): (Map, Map) =
            hosts.into_iter().partition(|(host, _)| own.policy.host(host).is_some());
        for (host, entry) in &listed {
            let add = |key| own.add(["hosts", host, key], &entry[key].to_string());
            ["auth", "auth_paths"].into_iter().try_for_each(add)?;
        }
        brought.extend((!new.is_empty()).then(|| format!("hosts: {}\n", json!(new))));
        if !brought.is_empty() {
            own.include(BROUGHT, brought)?;
        }
        Ok(Some(own))
    }

    fn choose_agent(&mut self, policy: &Policy, file: &Path) -> Result<String> {
        let (usual, names) =
            (self.host.about().agent, Vec::from_iter(policy.agents().map(|it| &*it.name)));
        let agent = match (self.agent.take(), &names[..]) {
            (Some(named), _) => named,
            (None, _) if names.contains(&usual) => usual.to_owned(),
            (None, [only]) => only.to_string(),
            (None, _) => bail!(
                "{} has no agent `{usual}`; add one, or name another in DOORWARD_AGENT",
                file.display()
            ),
        };
        Ok(self.agent.insert(agent).clone())
    }
}

/// A project's policy holds in its subfolders too.
pub(super) fn found_policy() -> Result<Option<PathBuf>> {
    let here = std::env::current_dir()?;
    let project = project_of(&here);
    let folders = here.ancestors().take_while(|folder| folder.starts_with(&project));
    Ok(folders.map(|folder| folder.join(DEFAULT_FILE)).find(|file| file.exists()))
}

/// A policy that came with a repository may be a stranger's, and can open the machine. Like the hosts
/// with a project's settings, this asks only on a terminal.
pub(super) fn ask_consent(file: &Path, policy: &Policy) -> Result<()> {
    if !std::io::stdin().is_terminal() || !git::is_tracked(file) {
        return Ok(());
    }
    let written = policy.files().into_iter().filter(|it| it.name != PROVIDERS_FILE);
    let mut texts: std::collections::BTreeMap<_, _> =
        written.map(|it| (it.name, it.text)).collect();
    let note = state_folder()?.join("trusted").join(short_hash(&format!("{file:?} {texts:?}")));
    texts.insert(PROVIDERS_FILE.into(), "models: {}".into());
    // Without the person's providers, whose keys are no part of what the file opens.
    let opens_nothing = policy_file::load_with(file, &texts).is_ok_and(|it| it.reach().is_empty());
    if opens_nothing || note.exists() {
        return Ok(());
    }
    output::note(&format!(
        "{} is in this repository, and it names files, secrets or programs of your machine.\n\
         Read it first if it is not yours. Use it? [y/N]",
        file.display()
    ));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(
        answer.trim().to_lowercase().starts_with('y'),
        "nothing was started; DOORWARD_POLICY names another policy"
    );
    note.parent().map(files::create_private).transpose()?;
    Ok(files::create(&note, b"")?)
}
