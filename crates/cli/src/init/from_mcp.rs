//! `doorward init --from-mcp`: a policy for the servers that an MCP client's file lists.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use doorward_value::{Value, json};

use crate::mcp::client_file::ClientFile;
use crate::mcp::import::{Importer, LeftSecret, is_enabled, plain_name};
use crate::output;
use crate::place::DEFAULT_ADDRESS;

const AGENT: &str = "assistant";

/// A policy's text, and what its reader has to do next.
pub struct Conversion {
    pub servers: String,
    /// A role and an agent that may use them all.
    pub agent: String,
    /// By the variables that the server will need.
    secrets: BTreeMap<String, LeftSecret>,
    /// The servers that may ask for a login.
    with_logins: Vec<String>,
}

pub fn convert(file: &Path) -> Result<Conversion> {
    let ClientFile { servers, workspace } = ClientFile::read(file)?;
    let mut importer = Importer::new(workspace);
    let (mut names, mut section) = (BTreeSet::new(), String::new());
    let mut with_logins = Vec::new();
    for (given, entry) in servers.iter().filter(|(_, it)| is_enabled(it)) {
        let mut name = plain_name(given);
        while name.is_empty() || names.contains(&name) {
            name.push('2');
        }
        match importer.import(&name, entry) {
            Ok(server) => {
                server.caveat.inspect(|why| {
                    output::note(&format!("warning: `{given}` needs a change: {why}"))
                });
                for variable in server.unshared_paths() {
                    output::note(&format!(
                        "warning: `{given}` cannot reach the path in {variable}; list it under its `sandbox`, as `read` or `write`"
                    ));
                }
                section += &server.lines(&name);
                with_logins.extend(server.takes_login().then(|| name.clone()));
                names.insert(name);
            }
            Err(why) => {
                output::note(&format!("warning: `{given}` is left out: {why}"));
            }
        }
    }
    ensure!(
        !names.is_empty(),
        "{} lists no server under `mcpServers` that Doorward can use",
        file.display()
    );
    let grants: Value = names.iter().map(|name| format!("{name}__*")).collect();
    let servers = format!(
        "# Each server's tools appear as SERVER__TOOL. A command runs in a sandbox, with its own code and\n\
         # the paths that it names. List others that it needs under its `sandbox`, as `read` or `write`.\n\
         # It reaches only the hosts under its `http`, such as \"* api.example.com/*\". To see what it\n\
         # was refused, run `doorward audit --events --agent server:SERVER --verdict deny`.\n\
         # Its `HOME` is kept between starts, for all who use it. Under `oauth`, it is called with no\n\
         # credential until it asks for a login, and each person then connects their own account.\n\
         servers:\n{section}"
    );
    let agent = format!(
        "\n# This grants all that the servers offer. Narrow it to what the agent needs.\n\
         roles:\n  {AGENT}:\n    tools: {grants}\n    prompts: {grants}\n    resources: {grants}\n    \
         # After an untrusted read, this holds a call with an effect whose targets you did not name.\n    \
         guard: true\n\n\
         agents:\n  {AGENT}: {{role: {AGENT}}}\n\n\
         # This holds calls for an administrator (`key create --admin`), who may be you.\n\
         # rules:\n#   - name: second_look\n#     tools: [\"*write*\", \"*edit*\", \"*move*\", \"*delete*\"]\n\
         #     action: require_approval\n#     approvers: {{self: true}}\n"
    );
    Ok(Conversion { servers, agent, secrets: importer.secrets, with_logins })
}

impl Conversion {
    pub fn print_variables(&self) -> std::io::Result<()> {
        let mut secrets = self.secrets.iter();
        secrets.try_for_each(|(name, it)| say!("  export {name}=...    # {}", it.meaning))
    }

    /// `option` names the policy for `serve`, if need be.
    pub fn print_next_steps(&self, option: &str) -> std::io::Result<()> {
        self.print_variables()?;
        say!("  doorward key create --user you@example.com --agent {AGENT}")?;
        say!("  doorward serve{option}")?;
        for name in &self.with_logins {
            say!("  doorward connect {name} --user you@example.com    # if it needs a login")?;
        }
        Self::print_entry()
    }

    pub fn print_entry() -> std::io::Result<()> {
        say!(
            "Then set DOORWARD_API_KEY to an agent key for the client, and put this in place of its servers:"
        )?;
        let headers = json!({"Authorization": "Bearer ${DOORWARD_API_KEY}"});
        let door = json!({"type": "http", "url": format!("http://{DEFAULT_ADDRESS}/mcp"), "headers": headers});
        output::json(&json!({"mcpServers": {"doorward": door}}))?;
        say!("A client that has only stdio runs `doorward mcp`, with the same variable.")
    }
}
