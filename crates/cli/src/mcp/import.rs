//! From a server's entry in an MCP client's file to its entry in a policy. No value of a variable or
//! a header is copied unless it is plainly no secret, since a policy is kept in git and in the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use doorward_policy::http::host_name;
use doorward_policy::{Policy, Server};
use doorward_value::{Map, Value, json};
use serde::Deserialize;

use crate::place::{DEFAULT_ADDRESS, short_hash};
use crate::secrets::{assigns_secret, holds_credential, names_secret};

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
    /// Each client has its own spelling of these.
    oauth: Value,
    scopes: Value,
    oauth_resource: Value,
}

impl ServerEntry {
    fn read(given: &Value) -> Result<Self> {
        let mut members = given.as_object().context("it is not an object")?.clone();
        members.retain(|_, value| !value.is_null());
        // In VS Code, a variable that is null is not set.
        let inner = members.values_mut().filter_map(Value::as_object_mut);
        inner.for_each(|inner| inner.retain(|_, value| !value.is_null()));
        // What the parser says of a value could quote a secret.
        let mut entry = Value::from(members).read::<Self>().ok().context(
            "`command`, `cwd`, `url` and each header must be text, `args` a list and `env` an object",
        )?;
        entry.headers.retain(|name, _| !USUAL_HEADERS.contains(&&*name.to_ascii_lowercase()));
        Ok(entry)
    }

    fn starts_containers(&self) -> bool {
        let program = self.command.as_ref().and_then(|it| Path::new(it).file_stem());
        program.is_some_and(|it| it == "docker" || it == "podman")
    }

    /// Why it may not work as it is written.
    fn caveat(&self) -> Option<&'static str> {
        if self.starts_containers() {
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

/// Whether the client would start the server with this entry.
pub fn is_enabled(entry: &Value) -> bool {
    entry["disabled"] != true && entry["enabled"] != false
}

/// Whether the entry leads to the tool door already.
pub fn is_doorward(entry: &Value) -> bool {
    let url = entry["url"].as_str().unwrap_or_default().replace("localhost", "127.0.0.1");
    let program = Path::new(entry["command"].as_str().unwrap_or_default());
    url.contains(&format!("//{DEFAULT_ADDRESS}/")) || program.ends_with("doorward")
}

/// A name that a policy's server can have.
pub fn plain_name(given: &str) -> String {
    let mut name =
        given.replace(|it: char| !Server::is_plain_name(it.encode_utf8(&mut [0; 4])), "-");
    name.truncate(54);
    name
}

/// A server as a policy has it.
pub struct ImportedServer {
    pub entry: Map,
    pub caveat: Option<&'static str>,
    /// Where a command keeps its data.
    pub home: Option<PathBuf>,
}

impl ImportedServer {
    pub fn takes_login(&self) -> bool {
        self.entry.get("auth").is_some_and(|auth| auth.get("oauth").is_some())
    }

    /// The variables that name a path which its sandbox may not write.
    pub fn unshared_paths(&self) -> Vec<&str> {
        let sandbox = self.entry.get("sandbox").and_then(|it| it["write"].as_array());
        let is_shared =
            |path: &Path| sandbox.into_iter().flatten().any(|it| path.starts_with(text_of(it)));
        let variables = self.entry.get("env").and_then(Value::as_object).into_iter().flatten();
        let paths =
            variables.filter_map(|(name, value)| Some((name.as_str(), Path::new(value.as_str()?))));
        let unshared =
            paths.filter(|(name, path)| *name != "PATH" && path.is_absolute() && !is_shared(path));
        unshared.map(|(name, _)| name).collect()
    }

    /// Its lines under `servers`.
    pub fn lines(&self, name: &str) -> String {
        let members = self.entry.iter().map(|(key, value)| format!("    {key}: {value}\n"));
        format!("  {}:\n", json!(name)) + &members.collect::<String>()
    }
}

/// A secret that was left out of the policy.
#[derive(Clone)]
pub struct LeftSecret {
    pub meaning: String,
    pub value: String,
}

#[derive(Clone)]
pub struct Importer {
    /// The folder that the servers work for.
    project: PathBuf,
    /// By the variables that the entries name in their place.
    pub secrets: BTreeMap<String, LeftSecret>,
}

impl Importer {
    pub fn new(project: PathBuf) -> Self {
        Self { project, secrets: BTreeMap::new() }
    }

    /// Fails, and notes no secret, unless the entry would load.
    pub fn import(&mut self, name: &str, given: &Value) -> Result<ImportedServer> {
        ensure!(!is_doorward(given), "it is Doorward itself");
        let (given, mut trial) = (ServerEntry::read(given)?, self.clone());
        let home = self.home_of(name, &given);
        let entry = trial.server(name, &given, home.as_deref())?;
        let server = ImportedServer { entry, caveat: given.caveat(), home };
        Policy::load("its entry", &mut |_| Ok(format!("servers:\n{}", server.lines(name))))?;
        *self = trial;
        Ok(server)
    }

    /// A home folder of its own for a command. Many keep data there, or beside the code that `npx` puts
    /// there. It is one for each project, so that no project's server can leave code for another's.
    fn home_of(&self, name: &str, entry: &ServerEntry) -> Option<PathBuf> {
        let folder = format!("{name}-{}", short_hash(&self.project.to_string_lossy()));
        let home = dirs::data_local_dir()?.join("doorward-servers").join(folder);
        let is_wanted = entry.command.is_some() && !entry.starts_containers();
        (is_wanted && !entry.env.contains_key("HOME") && home.to_str().is_some()).then_some(home)
    }

    /// The project, if one of the command's variables points into it. A home folder is no project.
    fn project_for(&self, entry: &ServerEntry) -> Option<&str> {
        let is_wide = dirs::home_dir().is_some_and(|home| home.starts_with(&self.project));
        let is_named =
            entry.env.values().any(|it| Path::new(&text_of(it)).starts_with(&self.project));
        self.project.to_str().filter(|_| is_named && !is_wide)
    }

    /// The `oauth` for an entry that has no other credential. Only the server can tell whether it needs one.
    fn login(&mut self, name: &str, entry: &ServerEntry) -> Value {
        let given = |keys: [&str; 2]| {
            keys.into_iter().map(|key| &entry.oauth[key]).find(|it| !it.is_null())
        };
        let scope = match given(["scopes", "scope"]).unwrap_or(&entry.scopes) {
            Value::Array(scopes) => scopes.iter().map(text_of).collect::<Vec<_>>().join(" ").into(),
            other => other.clone(),
        };
        let secret = given(["clientSecret", "client_secret"]);
        let members = [
            ("client_id", given(["clientId", "client_id"]).cloned().unwrap_or_default()),
            (
                "client_secret",
                secret.map(|it| self.secret(name, "client_secret", &text_of(it))).into(),
            ),
            ("scope", scope),
            ("resource", entry.oauth_resource.clone()),
        ];
        let members: Vec<_> =
            members.into_iter().filter(|(_, it)| !it.is_null() && it != "").collect();
        if members.is_empty() { json!({"optional": true}) } else { Value::from_iter(members) }
    }

    fn server(&mut self, name: &str, entry: &ServerEntry, home: Option<&Path>) -> Result<Map> {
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
                let in_word = |word: &String| holds_credential(word) || assigns_secret(word);
                ensure!(
                    !after_flag && !command.iter().any(in_word),
                    "its command line seems to hold a secret; pass that in `env`"
                );
                server.insert("command", json!(command));
                let settings = entry.env.values().map(text_of);
                let http = Self::requests_of(program, command.iter().cloned().chain(settings));
                let home = home.and_then(Path::to_str);
                let write: Vec<_> = home.into_iter().chain(self.project_for(entry)).collect();
                server.insert("sandbox", json!({"http": http, "write": write}));
                server.extend(entry.cwd.as_ref().map(|cwd| ("cwd", json!(with_home(cwd.clone())))));
                let env = entry
                    .env
                    .iter()
                    .map(|(key, value)| (key.clone(), self.variable(name, key, value)));
                let env: Map = env.chain(home.map(|it| ("HOME".into(), it.into()))).collect();
                server.extend((!env.is_empty()).then(|| ("env", env.into())));
            }
            (None, Some(url)) => {
                let is_plain = !url.contains(['?', '$', '@'])
                    && !url.split('/').skip(3).any(|part| part.len() >= 20);
                server.insert(
                    "url",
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
                    server.insert("auth", auth);
                }
                let is_secret = |value: &Value| !value.is_string();
                if !server.contains_key("auth")
                    && !further.values().any(is_secret)
                    && entry.oauth != false
                {
                    server.insert("auth", json!({"oauth": self.login(name, entry)}));
                }
                server.extend((!further.is_empty()).then(|| ("headers", further.into())));
            }
            _ => bail!("it needs exactly one of `command` and `url`"),
        }
        Ok(server)
    }

    /// What a command plainly needs: its launcher's registry, and the hosts that its `words` name.
    fn requests_of(program: &str, words: impl Iterator<Item = String>) -> BTreeSet<String> {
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
            let host = host_name(url.authority()).filter(|it| !holds_credential(it))?;
            url.domain().is_some_and(|it| it != "localhost").then(|| format!("* {host}/*"))
        };
        preset.map(str::to_owned).into_iter().chain(words.filter_map(host)).collect()
    }

    /// A secret is masked wherever it occurs, so a value such as `true` must not be made one.
    fn variable(&mut self, server: &str, key: &str, value: &Value) -> Value {
        let value = text_of(value);
        let is_site = reqwest::Url::parse(&value)
            .is_ok_and(|url| url.has_host() && url.query().is_none() && url.path().len() < 20);
        let is_setting = value.len() < 12
            || value.starts_with(['/', '.', '~'])
            || Path::new(&value).is_absolute()
            || is_site;
        if value.is_empty()
            || is_setting && !names_secret(key) && !value.contains('$') && !holds_credential(&value)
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
                while self.secrets.contains_key(&name) {
                    name.push('2');
                }
                name
            }
        };
        let secret = LeftSecret { meaning: format!("{server}: {key}"), value: value.into() };
        self.secrets.insert(name.clone(), secret);
        json!({"env": name})
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Writes the home folder out, since the sandbox shows only paths that it can see, and has another.
fn with_home(word: String) -> String {
    let below = word.strip_prefix("~/");
    let path = below.and_then(|below| Some(dirs::home_dir()?.join(below).to_str()?.to_owned()));
    path.unwrap_or(word)
}
