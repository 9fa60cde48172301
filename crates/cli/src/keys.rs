//! `doorward key`.

use anyhow::Result;
use doorward_policy::Person;
use serde_json::json;

use crate::output::{self, ExitStatus};
use crate::place::LocalArgs;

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
        local: LocalArgs,
    },
    /// List keys by their ids
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        local: LocalArgs,
    },
    /// Revoke a key, and with it the tokens of the runs that it opened
    Revoke {
        /// The key's id, or the key
        key: String,
        #[command(flatten)]
        local: LocalArgs,
    },
}

impl KeyCommand {
    pub fn run(self) -> Result<ExitStatus> {
        match self {
            Self::Create { user, agent, group, admin, local } => {
                if admin && !agent.is_empty() {
                    output::note(
                        "warning: an agent key is never an administrator's, so --admin has no effect",
                    );
                }
                let person = Person { name: user, groups: group, admin };
                say!(
                    "{}",
                    local.create_and_act(async |gate, operator| Ok(gate
                        .keys
                        .create(operator, person, agent)
                        .await?))?
                )?;
            }
            Self::List { json: true, local } => {
                output::json(&json!({"keys": local.reader()?.keys()?}))?
            }
            Self::List { json: false, local } => {
                let rows = local.reader()?.keys()?.into_iter().map(|key| {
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
            Self::Revoke { key, local } => {
                let key = local.act(async |gate, operator| {
                    Ok(gate.keys.revoke(operator, key.trim()).await?)
                })?;
                say!("Revoked key {} of {}.", key.id, key.person.name)?;
            }
        }
        Ok(ExitStatus::Success)
    }
}
