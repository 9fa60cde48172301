//! `doorward init --claude-code` and `--codex`: a policy, keys and the host's settings, for hooks alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doorward_gate::files;
use doorward_policy::{Kind, Person};
use doorward_server::api::{ProviderKey, Whoami};
use doorward_value::{Value, json};

use super::from_mcp::Conversion;
use crate::coding_policy::CodingPolicy;
use crate::doctor;
use crate::hosts::{HookSetup, Host, ModelRoute, OwnProvider, PROVIDERS_FILE};
use crate::output::{self, ExitStatus};
use crate::place::{
    DEFAULT_ADDRESS, InstallationArgs, LocalArgs, LocalOrRemote, short_hash, state_folder,
};
use crate::policy_file;
use crate::remote::Remote;

const SERVERS_FILE: &str = "doorward.servers.yaml";

/// A gate for a host to use.
struct Gateway {
    /// Absent for the usual one on this machine.
    url: Option<String>,
    key: String,
    agent: String,
    key_file: PathBuf,
    /// Absent if the model door does not serve the host.
    provider_key: Option<ProviderKey>,
    /// What the person has to do next.
    advice: String,
}

pub fn set_up(
    host: Host,
    file: &Path,
    servers: Option<Conversion>,
    place: &InstallationArgs,
) -> Result<ExitStatus> {
    // All that can be refused is, before anything is written.
    host.connection().context("the settings were left as they are")?;
    let provider =
        host.provider().inspect_err(|error| output::note(&format!("warning: {error:#}")));
    let gateway = match place.for_run(None, false)? {
        LocalOrRemote::Local(local) => {
            let policy = write_policy(host, file, provider.as_ref().ok(), servers.as_ref())?;
            on_this_machine(host, (file, &policy), local)?
        }
        LocalOrRemote::Remote(server) => {
            ensure!(servers.is_none(), "a central server has its own policy; leave out --from-mcp");
            on_server(host, &server)?
        }
    };
    files::replace(&gateway.key_file, gateway.key.as_bytes())?;
    let key_file = gateway.key_file.to_str().context("a path is not text")?;
    let url = gateway.url.iter().flat_map(|url| ["--url", url]);
    let hook = host.hook_line(["--key-file", key_file].into_iter().chain(url))?;
    let url = gateway.url.clone().unwrap_or(format!("http://{DEFAULT_ADDRESS}"));
    let model_door = gateway.provider_key.filter(|_| provider.is_ok()).map(|whose| ModelRoute {
        url: &url,
        key: &gateway.key,
        agent: &gateway.agent,
        passes_own_credential: whose == ProviderKey::Caller,
    });
    if model_door.is_none() {
        output::note(
            "warning: its model calls do not pass the model door, so the output of a command that \
             fails or goes on running reaches the provider unmasked",
        );
    }
    say!("{}", host.connect(&HookSetup { hook: &hook, model_door })?)?;
    if let Some(servers) = servers {
        print_server_steps(&servers)?;
    }
    let status = doctor::prove_new_hooks(host)?;
    gateway.advice.lines().try_for_each(output::line)?;
    Ok(status)
}

pub fn remove(host: Host) -> Result<ExitStatus> {
    let title = host.about().title;
    match host.disconnect()? {
        true => {
            say!("{title} no longer uses the gate. The policy, the keys and the record are kept.")?
        }
        false => say!("{title} was not set up to use the gate.")?,
    }
    Ok(ExitStatus::Success)
}

/// Adds `servers` to a policy for coding agents. Gives whether `file` is one.
pub fn add_servers(file: &Path, servers: &Conversion) -> Result<bool> {
    let is_for_hosts = |it: &CodingPolicy| {
        Host::ALL.iter().any(|host| it.policy.agent(host.about().agent).is_some())
    };
    let policy = file.exists().then(|| CodingPolicy::load(file, providers_on_disk(file)).ok());
    let Some(mut policy) = policy.flatten().filter(is_for_hosts) else { return Ok(false) };
    include_servers(&mut policy, servers)?;
    save(&policy, file)?;
    print_server_steps(servers).map(|()| true)
}

fn include_servers(policy: &mut CodingPolicy, servers: &Conversion) -> Result<()> {
    policy.include(SERVERS_FILE, servers.servers.clone())?;
    policy.guard_hosts()
}

fn print_server_steps(servers: &Conversion) -> Result<()> {
    servers.print_variables()?;
    Ok(Conversion::print_entry()?)
}

fn providers_on_disk(root: &Path) -> String {
    files::read_text(root.with_file_name(PROVIDERS_FILE)).unwrap_or_default()
}

fn write_policy(
    host: Host,
    file: &Path,
    provider: Option<&OwnProvider>,
    servers: Option<&Conversion>,
) -> Result<CodingPolicy> {
    let (agent, provider) = (host.about().agent, OwnProvider::with_callers_key(provider));
    let mut policy = CodingPolicy::load(file, provider.file(host, &providers_on_disk(file)))?;
    // A policy that `--from-mcp` wrote is the same person's, for the same client.
    if policy.policy.agent(agent).is_none() && !policy.policy.servers().is_empty() {
        let is_guarded = policy.policy.agents().any(|agent| agent.guard);
        policy.include_starter()?;
        is_guarded.then(|| policy.guard_hosts()).transpose()?;
    }
    ensure!(
        policy.policy.agent(agent).is_some(),
        "{} exists, and has no agent `{agent}`; add one, or give --policy another file",
        file.display()
    );
    policy.admit_providers(agent)?;
    servers.map(|it| include_servers(&mut policy, it)).transpose()?;
    policy_file::warn(policy.policy.warnings());
    save(&policy, file).map(|()| policy)
}

fn save(policy: &CodingPolicy, file: &Path) -> Result<()> {
    let written: Vec<_> = policy.save()?.iter().map(|it| it.display().to_string()).collect();
    Ok(match written.is_empty() {
        true => say!("Kept {}.", file.display()),
        false => say!("Wrote {}.", written.join(" and ")),
    }?)
}

fn on_this_machine(
    host: Host,
    (file, policy): (&Path, &CodingPolicy),
    local: &LocalArgs,
) -> Result<Gateway> {
    let (about, policy) = (host.about(), &policy.policy);
    let folder = std::path::absolute(local.installation()?.folder())?;
    let (key, own_key) = local.create_and_act(async |gate, operator| {
        let person = Person { groups: Vec::new(), ..operator.person().clone() };
        Ok((
            gate.keys.create(operator, person.clone(), vec![about.agent.into()]).await?,
            gate.keys.create(operator, person, Vec::new()).await?,
        ))
    })?;
    let data = local.data.as_ref().map(|data| format!(" --data {}", data.display()));
    let advice = format!(
        "Start the gate in another terminal, and check with `doorward doctor`. While the gate is down, {title} cannot work.\n  \
         doorward serve{}{}\n\
         This is your own key, for approving and auditing in the console. Keep it where {title} cannot read it:\n  {own_key}",
        policy_file::option_for(file),
        data.unwrap_or_default(),
        title = about.title,
    );
    let provider_key =
        ProviderKey::of(policy, about.api).filter(|_| policy.offers_any(about.agent, Kind::Model));
    let url = std::env::var("DOORWARD_URL").ok().filter(|url| !url.is_empty());
    Ok(Gateway {
        url,
        key,
        agent: about.agent.into(),
        key_file: folder.join(format!("{}.key", about.agent)),
        provider_key,
        advice,
    })
}

/// The agent can read the hook's key, so that must not be one with which its person approves.
fn on_server(host: Host, server: &Remote) -> Result<Gateway> {
    let (about, caller) = (host.about(), server.get::<Whoami>("/v1/whoami", &())?);
    let key = if caller.is_agent {
        server.key.clone()
    } else {
        let made = server
            .post::<Value>("/v1/keys", &json!({"user": caller.person, "agents": [about.agent]}));
        let made = made.with_context(|| {
            format!(
                "the hook needs an agent key. Have an administrator run `doorward key create --user {} \
                 --agent {}`, and set DOORWARD_API_KEY to that",
                caller.person, about.agent
            )
        })?;
        made["key"].as_str().context("the server's answer makes no sense")?.to_owned()
    };
    let folder = state_folder()?.join("servers").join(short_hash(&server.url));
    files::create_private(&folder)?;
    Ok(Gateway {
        url: Some(server.url.clone()),
        key,
        agent: caller.agent.unwrap_or(about.agent.into()),
        key_file: folder.join(format!("{}.key", about.agent)),
        provider_key: caller.providers.get(about.api.as_str()).copied(),
        advice: format!(
            "The policy is that of {}. Check the set-up with `doorward doctor`.",
            server.url
        ),
    })
}
