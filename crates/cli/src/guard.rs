//! `doorward claude` and `doorward codex`: the person's own coding agent in the sandbox, with its
//! hooks and all doors.

mod git;
mod policy;
mod servers;
mod services;

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use doorward_sandbox::{GivenFile, Needs};
use doorward_server::api::{ProviderKey, Whoami};
use doorward_value::{Map, json};

use self::servers::PersonsServers;
pub use self::servers::is_name_of;
pub use self::services::{BroughtService, brought_services};
use crate::hook::GUARDED_MARK;
use crate::hosts::{Host, HostSandbox, OwnProvider};
use crate::output::{self, ExitStatus};
use crate::place::LocalOrRemote;
use crate::remote::Remote;
use crate::run::{AgentJob, Inside, RunOptions, Setup};
use crate::secrets::looks_secret;

/// How the names start of the variables that say how the person works, and with which tools.
const PASSED_ON: [&str; 14] = [
    "CI",
    "EDITOR",
    "VISUAL",
    "PAGER",
    "SHELL",
    "LC_",
    "TERM_",
    "FORCE_COLOR",
    "NODE_ENV",
    "RUST",
    "RAILS_ENV",
    "PYTHONUNBUFFERED",
    "KITTY_WINDOW_ID",
    "VTE_VERSION",
];
const RENEWAL_INTERVAL: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct HostArgs {
    /// Passed on as they are
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// Every argument is the host's, so these come from their variables alone.
#[derive(clap::Parser)]
struct OwnOptions {
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    run: RunOptions,
}

impl HostArgs {
    pub fn run(self, host: Host) -> Result<ExitStatus> {
        let given = crate::with_variables(OwnOptions::command()).get_matches_from(["doorward"]);
        let OwnOptions { agent, run } = OwnOptions::from_arg_matches(&given)?;
        let command = [vec![host.about().program.to_owned()], self.args].concat();
        GuardedHost { host, agent, command, brings_all: true }.run(run)
    }
}

pub struct GuardedHost {
    pub host: Host,
    pub agent: Option<String>,
    pub command: Vec<String>,
    /// Whether it gets a hook, the person's MCP servers and their Git credentials, besides the policy.
    pub brings_all: bool,
}

impl GuardedHost {
    pub fn run(mut self, options: RunOptions) -> Result<ExitStatus> {
        let (host, about) = (self.host, self.host.about());
        ensure!(
            cfg!(target_os = "linux"),
            "the sandbox needs Linux; on this system, use hooks: `doorward init --{}`",
            about.agent
        );
        ensure!(
            !Needs::of(&self.command[..1], ".".as_ref()).code.is_empty(),
            "`{}` is not on PATH; `npm install --global {}` installs it",
            self.command[0],
            about.package
        );
        let here = std::env::current_dir()?;
        let remotes = git::remotes();
        let places: Vec<_> = remotes.iter().map(git::GitRemote::place).collect();
        let context = Map::from_iter([("project", json!(here)), ("remotes", json!(places))]);
        let listed = if self.brings_all { host.servers(&self.command[1..])? } else { Map::new() };

        let (mut provider, mut servers) = (host.provider()?, PersonsServers::new(listed));
        let (mut policy, mut has_own_provider) = (None, false);
        match options.place()? {
            LocalOrRemote::Remote(server) => has_own_provider = self.meet(&server, &mut servers)?,
            LocalOrRemote::Local(_) => {
                if let Some(own) = self.own_policy(&options, &provider, &mut servers, &remotes)? {
                    has_own_provider = own.has_providers();
                    policy = Some((own.root, own.policy));
                }
            }
        }
        if has_own_provider {
            keep_logged_in(host, &provider);
        } else {
            provider = OwnProvider::default();
        }
        let agent = self.agent.clone().unwrap_or(about.agent.into());
        let is_central = policy.is_none();
        let prepare = Box::new(move |inside: &Inside| {
            let mut setup = self.setup(inside, servers, provider.is_subscription)?;
            setup.provider_headers =
                if is_central { provider.headers(about.api) } else { Vec::new() };
            Ok(setup)
        });
        // The host's own last words are a command that would resume it with no gate.
        let farewell = std::io::stdin().is_terminal().then(|| {
            format!("To resume behind the gate, start with `doorward {}`.", about.program)
        });
        options.run(AgentJob {
            agent,
            prepare,
            label: Some(about.agent),
            context,
            policy,
            farewell,
        })
    }

    /// Learns what a central server has. Gives whether it wants the person's own credential.
    fn meet(&mut self, server: &Remote, servers: &mut PersonsServers) -> Result<bool> {
        let caller: Whoami = server.get("/v1/whoami", &())?;
        self.agent = self.agent.take().or(caller.agent);
        if caller.has_servers && self.brings_all {
            servers.add_door("doorward", "");
        }
        Ok(caller.providers.get(self.host.about().api.as_str()) == Some(&ProviderKey::Caller))
    }

    fn setup(
        self,
        inside: &Inside,
        servers: PersonsServers,
        is_subscription: bool,
    ) -> Result<Setup> {
        let doors = servers.door_names().join(",");
        let hook = self.brings_all.then(|| self.host.hook_line(["--door", &doors])).transpose()?;
        let (url, token, servers) = (&inside.url, &inside.token, servers.entries(inside)?);
        let confined =
            HostSandbox { args: self.command, url, token, hook, servers, is_subscription };
        let mut setup = self.host.confine(confined)?;
        if let Some(home) = &mut setup.home {
            home.read.push(std::env::current_exe()?);
            let mark =
                GivenFile { path: GUARDED_MARK.into(), content: Vec::new(), writable: false };
            home.files.extend(self.brings_all.then_some(mark));
        }
        let starts = [&PASSED_ON, self.host.about().variables].concat();
        let own = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let own = own.filter(|(name, value)| {
            starts.iter().any(|it| name.starts_with(it)) && !looks_secret(name, value)
        });
        // Later ones win.
        setup.variables.splice(..0, own.map(|(name, value)| (name, Some(value))));
        Ok(setup)
    }
}

/// The host cannot renew a login that it does not have, so the person's own copy of it does.
fn keep_logged_in(host: Host, provider: &OwnProvider) {
    if provider.credential.is_none() && provider.url.is_none() {
        let program = host.about().program;
        output::note(&format!(
            "warning: no key or login was found for {program}. Set its key, or log in with `{program}` itself."
        ));
    }
    // A login that is not renewed shows as the provider's own refusal.
    let _ = provider.is_subscription.then(|| host.renew_login());
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(RENEWAL_INTERVAL);
            let _ = host.renew_login();
        }
    });
}
