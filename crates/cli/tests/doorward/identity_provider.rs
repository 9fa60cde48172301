//! An identity provider on loopback: npm's `oidc-provider`, run by `tests/clients/oidc_provider.mjs`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Server, Site, repository, text, tool};

/// The audience of the tokens that agents hold.
pub const DOORS: &str = "https://doorward.example.com/mcp";
/// The audience of the tokens that approve, which the client `cli` may hold.
pub const API: &str = "https://doorward.example.com/api";
/// Of every client: `console`, and `doorward` and `doorward-post`, which get tokens for upstream.
pub const CLIENT_SECRET: &str = "s3cret: with+odd/%characters";
/// The audience of [`Provider::upstream`].
pub const UPSTREAM: &str = "https://crm.example.com/";

pub struct Provider(Server);

impl Provider {
    pub fn start() -> Self {
        let mut node = Command::new("node");
        node.arg(repository("tests/clients/oidc_provider.mjs")).arg(tool("oidc"));
        Self(Server::start(&mut node))
    }

    pub fn issuer(&self) -> &str {
        &self.0.url
    }

    /// A site with `policy`, an `oidc` section for this provider, and the clients' secret.
    /// People's tokens act as the agent `helpdesk`, and the group `root` administers.
    pub fn site(&self, policy: &str) -> Site {
        let site = Site::new(&(policy.to_owned() + &self.section()));
        site.write("client-secret", CLIENT_SECRET);
        site
    }

    pub fn section(&self) -> String {
        format!(
            "
oidc:
  issuer: {}
  audience: {DOORS}
  agents: [helpdesk]
  api: {{audience: '{API}', clients: [cli]}}
  console: {{client_id: console, client_secret: {{file: client-secret}}}}
  admins: [root]
",
            self.issuer()
        )
    }

    /// An entry for `servers`: an MCP server whose tool `whoami` names the subject of its token.
    /// `grant` is `token_exchange` or `client_credentials`.
    pub fn upstream(&self, grant: &str) -> String {
        let (issuer, target) =
            (self.issuer(), if grant == "token_exchange" { "audience" } else { "resource" });
        format!(
            "{{url: '{issuer}/mcp', auth: {{{grant}: {{token_url: '{issuer}/token', \
             client_id: doorward, client_secret: {{file: client-secret}}, {target}: '{UPSTREAM}'}}}}}}"
        )
    }

    /// A token that an agent of `NAME@example.com` may hold. Its subject is `name`.
    pub fn token(&self, name: &str, groups: &[&str]) -> String {
        self.token_with(name, json!({"groups": groups}))
    }

    /// A token with all the rights of `NAME@example.com`.
    pub fn api_token(&self, name: &str, groups: &[&str]) -> String {
        self.token_with(name, json!({"groups": groups, "aud": API, "client": "cli"}))
    }

    /// `changes` holds claims, and may set `alg`, `client` and a `lifetime` in seconds.
    pub fn token_with(&self, name: &str, changes: Value) -> String {
        text(
            &self.control("token", merged(account(name), &merged(json!({"aud": DOORS}), &changes))),
        )
    }

    /// Changes the `settings` at the top of the script.
    pub fn set(&self, settings: Value) {
        self.control("set", settings);
    }

    /// How often it has served `jwks`, `client_credentials` or `exchanges`.
    pub fn count(&self, what: &str) -> u64 {
        self.control("counts", json!({}))[what].as_u64().expect(what)
    }

    /// Calls one of the script's `controls`.
    pub fn control(&self, name: &str, body: Value) -> Value {
        self.0.client("none").post(&format!("/test/{name}"), body).expect(200)
    }
}

/// The claims of `NAME@example.com`.
pub fn account(name: &str) -> Value {
    json!({"sub": name, "email": format!("{name}@example.com"), "email_verified": true})
}

/// `object` with the members of `changes`, where a null removes one.
pub fn merged(mut object: Value, changes: &Value) -> Value {
    let members = object.as_object_mut().expect("an object");
    members.extend(changes.as_object().expect("an object").clone());
    members.retain(|_, value| !value.is_null());
    object
}
