//! The person's MCP servers. They go behind the tool door, so that their credentials stay outside,
//! and keep their names, so that the host's own permissions still hold.

use anyhow::Result;
use doorward_gate::provide_secret;
use doorward_policy::Policy;
use doorward_value::{Map, Value, json};

use crate::hosts::project_of;
use crate::mcp::client_file::rewrite_texts;
use crate::mcp::import::{Importer, is_doorward, is_enabled, plain_name};
use crate::output;
use crate::place::short_hash;
use crate::run::Inside;
use crate::secrets::{assigns_secret, holds_credential, looks_secret};

/// How much of a digest of its address follows the name of a server.
const NAME_DIGITS: usize = 6;

/// Whether a host's server `given` is the one that the policy calls `name`.
pub fn is_name_of(given: &str, name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(plain, digest)| {
        plain == plain_name(given) && digest.len() == NAME_DIGITS && hex::decode(digest).is_ok()
    })
}

pub(super) struct PersonsServers {
    /// Those that have not gone behind the door, as the host's settings have them.
    listed: Map,
    /// The host's name for each one behind the door, and the prefix of its tools there.
    doors: Vec<(String, String)>,
}

impl PersonsServers {
    pub fn new(mut listed: Map) -> Self {
        listed.retain(|_, entry| is_enabled(entry) && !is_doorward(entry));
        Self { listed, doors: Vec::new() }
    }

    pub fn add_door(&mut self, name: &str, prefix: &str) {
        self.listed.remove(name);
        self.doors.push((name.into(), prefix.into()));
    }

    /// The hook leaves their calls to the door. `init --from-mcp` calls the whole door `doorward`.
    pub fn door_names(&self) -> Vec<&str> {
        let whole = (!self.listed.contains_key("doorward")).then_some("doorward");
        self.doors.iter().map(|(name, _)| name.as_str()).chain(whole).collect()
    }

    /// The section `servers` for those that `policy` lacks, or nothing.
    pub fn import(&mut self, policy: &Policy) -> Result<String> {
        policy.servers().iter().for_each(|server| self.add_door(&server.name, &server.prefix));
        let here = std::env::current_dir()?;
        let (mut importer, mut section) = (Importer::new(project_of(&here)), String::new());
        for (name, given) in self.listed.clone() {
            let (given, plain) = (expanded(given), plain_name(&name));
            let prefix = format!("{plain}__");
            let is_taken = self.doors.iter().any(|(_, other)| *other == prefix);
            let imported =
                importer.import(&plain, &given).ok().filter(|it| it.caveat.is_none() && !is_taken);
            let Some(mut server) = imported else { continue };
            // Definitions are pinned by a server's name, which another project may give to another program.
            let address = json!([server.entry.get("command"), given.get("url")]).to_string();
            server.entry.extend([("prefix", json!(prefix)), ("shared", true.into())]);
            if let Some(sandbox) = server.entry.get_mut("sandbox") {
                let write: Vec<_> = [&here].into_iter().chain(&server.home).collect();
                *sandbox = match speaks_more_than_http(&given) {
                    true => json!({"write": write, "network": true}),
                    false => json!({"write": write, "http": ["* *"]}),
                };
            }
            section += &server.lines(&format!("{plain}-{}", &short_hash(&address)[..NAME_DIGITS]));
            self.add_door(&name, &prefix);
        }
        importer.secrets.iter().for_each(|(name, it)| drop(provide_secret(name, &it.value)));
        Ok(if section.is_empty() { section } else { format!("servers:\n{section}") })
    }

    /// The servers as the host has them in the sandbox. It starts the rest itself, unless they need a credential.
    pub fn entries(self, inside: &Inside) -> Result<Map> {
        let (program, mut entries) = (std::env::current_exe()?, Map::new());
        let variables = json!({"DOORWARD_URL": inside.url, "DOORWARD_API_KEY": inside.token});
        for (name, prefix) in self.doors {
            let args = ["mcp".to_owned(), format!("--prefix={prefix}")];
            entries.insert(name, json!({"command": program, "args": args, "env": variables}));
        }
        for (name, entry) in self.listed {
            let entry = expanded(entry);
            if has_credential("", &entry) {
                output::note(&doorward_audit::visible(&format!(
                    "warning: the MCP server `{name}` is left out, since it has a credential and cannot go behind the tool door"
                )));
            } else {
                entries.insert(name, entry);
            }
        }
        Ok(entries)
    }
}

/// `entry` with the values of its `${NAME}` and `${NAME:-default}`.
fn expanded(mut entry: Value) -> Value {
    rewrite_texts(&mut entry, &|text| {
        let mut parts = text.split("${");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |done, part| {
            let Some((reference, rest)) = part.split_once('}') else {
                return done + "${" + part;
            };
            let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
            done + &std::env::var(name).unwrap_or(default.into()) + rest
        })
    });
    entry
}

fn has_credential(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            looks_secret(name, text) || assigns_secret(text) || name == "Authorization"
        }
        Value::Array(words) => {
            let text = |word: &Value| word.as_str().unwrap_or_default().to_owned();
            let is_given = |pair: &[Value]| {
                text(&pair[0]).starts_with('-') && looks_secret(&text(&pair[0]), &text(&pair[1]))
            };
            words.windows(2).any(is_given)
                || words.iter().map(text).any(|it| holds_credential(&it) || assigns_secret(&it))
        }
        Value::Object(members) => members.iter().any(|(name, it)| has_credential(name, it)),
        _ => false,
    }
}

/// Whether it names a database or this machine, which the HTTP door does not lead to.
fn speaks_more_than_http(entry: &Value) -> bool {
    let text = entry.to_string().replace("https://", "").replace("http://", "");
    ["://", "localhost", "127.0.0.1", "HOST\":"].iter().any(|sign| text.contains(sign))
}
