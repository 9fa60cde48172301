//! `doorward init --from-mcp`: a policy for the servers that an MCP client's file lists.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use doorward_content::Redactor;
use doorward_gate::files::read_text;
use doorward_policy::http::host_name;
use doorward_policy::{Policy, Server};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::output;
use crate::place::DEFAULT_ADDRESS;

const AGENT: &str = "assistant";
/// Doorward sets these itself.
const USUAL_HEADERS: [&str; 2] = ["accept", "content-type"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerEntry {
    r#type: Option<String>,
    transport: Option<Value>,
    command: Option<String>,
    args: Vec<Value>,
    cwd: Option<String>,
    env: BTreeMap<String, Value>,
    #[serde(rename = "envFile")]
    env_file: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

impl ServerEntry {
    fn read(given: &Value) -> Result<Self> {
        let mut members = given.as_object().context("it is not an object")?.clone();
        members.retain(|_, value| !value.is_null());
        // What the parser says of a value could quote a secret.
        let mut entry = Self::deserialize(members).ok().context(
            "`command`, `cwd`, `url` and each header must be text, `args` a list and `env` an object",
        )?;
        entry.headers.retain(|name, _| !USUAL_HEADERS.contains(&&*name.to_ascii_lowercase()));
        Ok(entry)
    }

    /// Why it may not work as it is written.
    fn caveat(&self) -> Option<&'static str> {
        let program = self.command.as_ref().and_then(|it| Path::new(it).file_stem());
        if program.is_some_and(|it| it == "docker" || it == "podman") {
            Some("no sandbox can start containers; give it `sandbox: {unconfined: true}`")
        } else if self.env_file.is_some() {
            Some("its `envFile` is not read; list those variables under `env`")
        } else if self.url.as_ref().is_some_and(|url| url.ends_with("/sse")) {
            Some("its address looks like the old HTTP+SSE transport; give its Streamable HTTP one")
        } else {
            None
        }
    }
}

/// A policy's text, and what its reader has to do next.
pub struct Conversion {
    pub policy: String,
    /// The variables that the server will need, each with what it stands for.
    variables: BTreeMap<String, String>,
}

/// No value of a variable or a header is copied unless it is plainly no secret, since a policy is
/// kept in git and in the ledger.
pub fn convert(file: &Path) -> Result<Conversion> {
    let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    let whole: Value = serde_json::from_str(&text)
        .with_context(|| format!("{} must be plain JSON, with no comments", file.display()))?;
    // A plugin's file has the servers at the top.
    let servers = whole.get("mcpServers").or(whole.get("servers")).unwrap_or(&whole).as_object();
    let mut converter =
        Converter { credentials: Redactor::new(&[], &[])?, variables: BTreeMap::new() };
    let (mut names, mut section) = (BTreeSet::new(), String::new());
    for (given, entry) in servers.into_iter().flatten().filter(|(_, it)| it["disabled"] != true) {
        let mut name =
            given.replace(|it: char| !Server::is_plain_name(it.encode_utf8(&mut [0; 4])), "-");
        name.truncate(60);
        while name.is_empty() || names.contains(&name) {
            name.push('2');
        }
        let variables = converter.variables.clone();
        match ServerEntry::read(entry)
            .and_then(|it| Ok((converter.lines(&name, &it)?, it.caveat())))
        {
            Ok((lines, caveat)) => {
                caveat.inspect(|why| {
                    output::note(&format!("warning: `{given}` needs a change: {why}"))
                });
                section += &lines;
                names.insert(name);
            }
            Err(why) => {
                converter.variables = variables;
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
    let policy = format!(
        "# Each server's tools appear as SERVER__TOOL. A command runs in a sandbox, with its own code and\n\
         # the paths that it names. List others that it needs under its `sandbox`, as `read` or `write`.\n\
         # It reaches only the hosts under its `http`, such as \"* api.example.com/*\". To see what it\n\
         # was refused, run `doorward audit --events --agent server:SERVER --verdict deny`.\n\
         servers:\n{section}\n\
         # This grants all that the servers offer. Narrow it to what the agent needs.\n\
         roles:\n  {AGENT}:\n    tools: {grants}\n    prompts: {grants}\n    resources: {grants}\n\n\
         agents:\n  {AGENT}: {{role: {AGENT}}}\n\n\
         # This holds calls for an administrator (`key create --admin`), who may be you.\n\
         # rules:\n#   - name: second_look\n#     tools: [\"*write*\", \"*edit*\", \"*move*\", \"*delete*\"]\n\
         #     action: require_approval\n#     approvers: {{self: true}}\n"
    );
    Ok(Conversion { policy, variables: converter.variables })
}

impl Conversion {
    /// `option` names the policy for `serve`, if need be.
    pub fn print_next_steps(&self, option: &str) -> std::io::Result<()> {
        for (name, meaning) in &self.variables {
            say!("  export {name}=...    # {meaning}")?;
        }
        say!("  doorward key create --user you@example.com --agent {AGENT}")?;
        say!("  doorward serve{option}")?;
        say!(
            "Then set DOORWARD_API_KEY to that key for the client, and put this in place of its servers:"
        )?;
        let headers = json!({"Authorization": "Bearer ${DOORWARD_API_KEY}"});
        let door = json!({"type": "http", "url": format!("http://{DEFAULT_ADDRESS}/mcp"), "headers": headers});
        output::json(&json!({"mcpServers": {"doorward": door}}))?;
        say!("A client that has only stdio runs `doorward mcp`, with the same variable.")
    }
}

struct Converter {
    credentials: Redactor,
    variables: BTreeMap<String, String>,
}

impl Converter {
    /// The server's entry in a policy, if that would load.
    fn lines(&mut self, name: &str, entry: &ServerEntry) -> Result<String> {
        let mut lines = format!("  {}:\n", json!(name));
        let server = self.server(name, entry)?;
        lines.extend(server.iter().map(|(key, value)| format!("    {key}: {value}\n")));
        Policy::load("its entry", &mut |_| Ok(format!("servers:\n{lines}")))?;
        Ok(lines)
    }

    fn server(&mut self, name: &str, entry: &ServerEntry) -> Result<Map<String, Value>> {
        let mut server = Map::new();
        match (&entry.command, &entry.url) {
            _ if entry.r#type.as_deref() == Some("sse")
                || entry.transport == Some("sse".into()) =>
            {
                bail!("it uses the old HTTP+SSE transport; give its Streamable HTTP address")
            }
            (Some(program), None) => {
                let words = [program.clone()].into_iter().chain(entry.args.iter().map(text_of));
                let command: Vec<_> = words.map(with_home).collect();
                ensure!(
                    !command.iter().any(|word| word.contains("${")),
                    "its command holds a variable; write the value out"
                );
                let after_flag = command
                    .windows(2)
                    .any(|pair| pair[0].starts_with('-') && names_secret(&pair[0]));
                let in_word = |word: &String| self.holds_credential(word) || assigns_secret(word);
                ensure!(
                    !after_flag && !command.iter().any(in_word),
                    "its command line seems to hold a secret; pass that in `env`"
                );
                server.insert("command".into(), json!(command));
                let settings = entry.env.values().map(text_of);
                let http = self.requests_of(program, command.iter().cloned().chain(settings));
                server.insert("sandbox".into(), json!({"http": http}));
                server.extend(
                    entry.cwd.as_ref().map(|cwd| ("cwd".into(), json!(with_home(cwd.clone())))),
                );
                let env = entry
                    .env
                    .iter()
                    .map(|(key, value)| (key.clone(), self.variable(name, key, value)));
                let env: Map<_, _> = env.collect();
                server.extend((!env.is_empty()).then(|| ("env".into(), env.into())));
            }
            (None, Some(url)) => {
                let door = DEFAULT_ADDRESS.to_string();
                ensure!(
                    !url.replace("localhost", "127.0.0.1").contains(&format!("//{door}/")),
                    "it is Doorward itself"
                );
                let is_plain = !url.contains(['?', '$', '@'])
                    && !url.split('/').skip(3).any(|part| part.len() >= 20);
                server.insert(
                    "url".into(),
                    if is_plain { json!(url) } else { self.secret(name, "url", url) },
                );
                let mut further = Map::new();
                for (header, value) in &entry.headers {
                    let is_auth = header.eq_ignore_ascii_case("authorization");
                    if !is_auth && entry.headers.len() > 1 {
                        further.insert(header.clone(), self.variable(name, header, &json!(value)));
                        continue;
                    }
                    let auth = match value.strip_prefix("Bearer ").filter(|_| is_auth) {
                        Some(token) => json!({"bearer": self.secret(name, "token", token)}),
                        None => {
                            json!({"header": {"name": header, "value": self.secret(name, header, value)}})
                        }
                    };
                    server.insert("auth".into(), auth);
                }
                server.extend((!further.is_empty()).then(|| ("headers".into(), further.into())));
            }
            _ => bail!("it needs exactly one of `command` and `url`"),
        }
        Ok(server)
    }

    /// What a command plainly needs: its launcher's registry, and the hosts that its `words` name.
    fn requests_of(&self, program: &str, words: impl Iterator<Item = String>) -> BTreeSet<String> {
        let preset = match Path::new(program).file_stem().and_then(|it| it.to_str()) {
            Some("npx" | "npm" | "pnpm" | "pnpx" | "bunx" | "yarn") => Some("@npm"),
            Some("uvx" | "uv" | "pipx") => Some("@pypi"),
            Some("go") => Some("@go"),
            Some("cargo") => Some("@crates"),
            _ => None,
        };
        let host = |word: String| {
            let url = reqwest::Url::parse(&word[word.find("https://").or(word.find("http://"))?..])
                .ok()?;
            let host = host_name(url.authority()).filter(|it| !self.holds_credential(it))?;
            url.domain().is_some_and(|it| it != "localhost").then(|| format!("* {host}/*"))
        };
        preset.map(str::to_owned).into_iter().chain(words.filter_map(host)).collect()
    }

    fn holds_credential(&self, text: &str) -> bool {
        self.credentials.finds(text)
            || reqwest::Url::parse(text).is_ok_and(|url| url.password().is_some())
    }

    /// A secret is masked wherever it occurs, so a value such as `true` must not be made one.
    fn variable(&mut self, server: &str, key: &str, value: &Value) -> Value {
        let value = text_of(value);
        let is_setting = value.len() < 12 || value.starts_with(['/', '.', '~']);
        if value.is_empty()
            || is_setting
                && !names_secret(key)
                && !value.contains('$')
                && !self.holds_credential(&value)
        {
            return value.into();
        }
        self.secret(server, key, &value)
    }

    /// Keeps a reference such as `${NAME}`, and gives any other value a variable of its own.
    fn secret(&mut self, server: &str, key: &str, value: &str) -> Value {
        let is_name =
            |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let reference = value.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
        let name = match reference.map(|name| name.trim_start_matches("env:")).filter(is_name) {
            Some(name) => name.to_owned(),
            None => {
                let mut name = format!("MCP_{server}_{key}")
                    .to_uppercase()
                    .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                while self.variables.contains_key(&name) {
                    name.push('2');
                }
                name
            }
        };
        self.variables.insert(name.clone(), format!("{server}: {key}"));
        json!({"env": name})
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Writes the home folder out, since the sandbox shows only paths that it can see, and has another.
fn with_home(word: String) -> String {
    let below = ["~/", "${HOME}/", "${userHome}/"].iter().find_map(|home| word.strip_prefix(home));
    let path = below.and_then(|below| Some(dirs::home_dir()?.join(below).to_str()?.to_owned()));
    path.unwrap_or(word)
}

/// Whether `word` gives a secret by name: as an option, as a header, in a URL's query or in JSON.
fn assigns_secret(word: &str) -> bool {
    let mut parts = word.split(['?', '&', ';', ',', '{']);
    word.to_ascii_lowercase().contains("bearer ")
        || parts.any(|part| {
            part.split_once("\":")
                .or(part.split_once('='))
                .is_some_and(|(name, _)| names_secret(name))
        })
}

fn names_secret(name: &str) -> bool {
    const ENDINGS: [&str; 6] = ["key", "token", "secret", "passwd", "password", "pwd"];
    const WORDS: [&str; 5] = ["pass", "pin", "auth", "header", "cookie"];
    let name = name.to_ascii_lowercase();
    let words: Vec<_> =
        name.split(|it: char| !it.is_ascii_alphabetic()).filter(|it| !it.is_empty()).collect();
    !matches!(words[..], ["no", ..] | [.., "file" | "path" | "dir" | "type" | "mode"])
        && words.iter().any(|it| WORDS.contains(it) || ENDINGS.iter().any(|end| it.ends_with(end)))
}
