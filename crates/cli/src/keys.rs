//! `doorward key`.

use anyhow::{Result, ensure};
use doorward_gate::Key;
use doorward_server::api::{KeyList, KeyRequest, NewKey};
use reqwest::Method;

use crate::output::{self, ExitStatus};
use crate::place::{InstallationArgs, LocalOrRemote};

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Make a key and print it. It is never shown again
    Create {
        /// The person whose key it is
        #[arg(long, value_name = "EMAIL")]
        user: String,
        /// Make an agent key, which opens runs for the person as this agent
        #[arg(long, value_name = "AGENT")]
        agent: Vec<String>,
        /// A group that the person belongs to
        #[arg(long, value_name = "GROUP")]
        group: Vec<String>,
        /// Make the person an administrator
        #[arg(long)]
        admin: bool,
        #[command(flatten)]
        place: InstallationArgs,
    },
    /// List keys by their ids
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: InstallationArgs,
    },
    /// Revoke a key, and with it the tokens of the runs that it opened
    Revoke {
        /// The key's id, or the key
        key: String,
        #[command(flatten)]
        place: InstallationArgs,
    },
}

impl KeyCommand {
    pub fn run(self) -> Result<ExitStatus> {
        match self {
            Self::Create { user, agent, group, admin, place } => {
                if admin && !agent.is_empty() {
                    output::note(
                        "warning: an agent key is never an administrator's, so --admin has no effect",
                    );
                }
                let request = KeyRequest { user, agents: agent, groups: group, admin };
                let made: NewKey = match place.for_keys()? {
                    LocalOrRemote::Local(local) => {
                        local.create_and_act(async |gate, operator| {
                            Ok(request.create(gate, operator).await?)
                        })?
                    }
                    LocalOrRemote::Remote(remote) => remote.post("/v1/keys", &request)?,
                };
                say!("{}", made.key)?;
            }
            Self::List { json: true, place } => output::json(&list(&place)?)?,
            Self::List { json: false, place } => {
                let rows = list(&place)?.keys.into_iter().map(|key| {
                    let kind = match (key.person.admin, key.agents.as_slice()) {
                        (true, _) => "administrator".to_owned(),
                        (_, []) => "person".to_owned(),
                        (_, agents) => format!("agent: {}", agents.join(", ")),
                    };
                    let status = if key.revoked.is_some() { "revoked" } else { "live" };
                    [
                        key.id,
                        key.person.name,
                        kind,
                        key.person.groups.join(", "),
                        output::time(key.created),
                        status.into(),
                    ]
                });
                output::table(["ID", "USER", "KIND", "GROUPS", "CREATED", "STATUS"], rows)?;
            }
            Self::Revoke { key, place } => {
                // The key itself stays out of URLs, which proxies log.
                let id = Key::id_for(key.trim());
                let key: Key = match place.for_keys()? {
                    LocalOrRemote::Local(local) => local
                        .act(async |gate, operator| Ok(gate.keys.revoke(operator, &id).await?))?,
                    LocalOrRemote::Remote(remote) => {
                        ensure!(hex::decode(&id).is_ok() && !id.is_empty(), "no such key");
                        remote.submit(Method::DELETE, &format!("/v1/keys/{id}"), &())?
                    }
                };
                say!("Revoked key {} of {}.", key.id, key.person.name)?;
            }
        }
        Ok(ExitStatus::Success)
    }
}

fn list(place: &InstallationArgs) -> Result<KeyList> {
    match place.for_keys()? {
        LocalOrRemote::Local(local) => Ok(KeyList { keys: local.reader()?.keys()? }),
        LocalOrRemote::Remote(remote) => remote.get("/v1/keys", &()),
    }
}
