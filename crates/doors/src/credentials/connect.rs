//! Connecting a person's own account to a service, by OAuth's authorization code, and disconnecting it.

use base64::prelude::*;
use doorward_gate::{Account, AccountClient, Accounts, Caller, Gate, resolve};
use doorward_ledger::Hash;
use doorward_policy::{ClientAuth, Service};
use doorward_value::{Value, json};
use doorward_web::{Problem, client, oauth};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use url::Url;

use super::discovery::{Discovery, PATIENCE};
use super::tokens;

/// The console's page, and where an authorization server sends the browser back to.
pub const PAGE: &str = "/console/connections";
pub const CALLBACK: &str = "/console/connections/callback";
/// Where [`client_document`] is served.
pub const CLIENT_DOCUMENT: &str = "/console/connections/client.json";

const MAX_SCOPE_BYTES: usize = 4096;

/// What is remembered while the person signs in.
#[derive(Serialize, Deserialize)]
struct Attempt {
    account: Account,
    redirect_uri: String,
    verifier: String,
    /// Whether the authorization server has promised to name itself in its answer (RFC 9207).
    names_issuer: bool,
}

/// The query with which the browser comes back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Authorization {
    pub state: String,
    code: Option<String>,
    iss: Option<String>,
    error: String,
}

/// Gives the address at which the person signs in. `user` is as for [`Accounts::owner`].
pub async fn begin(
    gate: &Gate,
    caller: &Caller,
    user: Option<&str>,
    service: &Service,
    redirect_uri: &str,
) -> Result<Url, Problem> {
    let failed = |why| failure(&service.name, why);
    let mut account = gate.accounts.draft(Accounts::owner(caller, user)?, service)?;
    let found = Discovery::of(service).await.map_err(failed)?;
    let sign_in = found.endpoint("authorization_endpoint").map_err(failed)?;
    if service.client.is_some() && !gate.accounts.is_first_issuer(service, &found.issuer).await? {
        return Err(failed("it names another authorization server than before; if its client belongs there, give that as `issuer`".into()));
    }
    let before = gate.accounts.get(&account.person, service).await?;
    account.scope = scope(service, &found, before.as_ref());
    account.client = client_for(service, &found, redirect_uri).await.map_err(failed)?;
    account.issuer = found.issuer.clone();

    let attempt = Attempt {
        account,
        redirect_uri: redirect_uri.to_owned(),
        verifier: hex::encode(rand::random::<[u8; 32]>()),
        names_issuer: found.metadata["authorization_response_iss_parameter_supported"] == true,
    };
    let state = gate.accounts.keep_attempt(caller, &attempt).await?;
    let Account { client, scope, .. } = &attempt.account;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Hash::of(&[attempt.verifier.as_bytes()]).0);
    // OpenID Connect gives a refresh token only where the person is asked.
    let is_offline = scope.split(' ').any(|it| it == "offline_access");
    let query = [
        ("response_type", "code"),
        ("client_id", &client.id),
        ("redirect_uri", redirect_uri),
        ("state", &state),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
        ("resource", &client.resource),
        ("scope", scope),
        ("prompt", if is_offline { "consent" } else { "" }),
    ];
    let query = query.into_iter().filter(|(_, value)| !value.is_empty());
    Url::parse_with_params(&sign_in.url, query).map_err(|error| failed(error.to_string()))
}

/// Takes the authorization server's answer to [`begin`], and gives the service that is now connected.
pub async fn finish(
    gate: &Gate,
    caller: &Caller,
    answer: Authorization,
) -> Result<String, Problem> {
    let Some(attempt) = gate.accounts.take_attempt(caller, &answer.state).await? else {
        let why =
            "this sign-in is not yours, is over already, or took too long; nothing was connected";
        return Err(Problem::new(403, "forbidden", why));
    };
    let Attempt { mut account, redirect_uri, verifier, names_issuer } = attempt;
    let service = account.service.clone();
    if answer.iss.map_or(names_issuer, |issuer| issuer != account.issuer) {
        return Err(failure(&service, "the answer is not from its authorization server".into()));
    }
    let Some(code) = answer.code else {
        let code = oauth::ERROR_CODES.into_iter().find(|code| *code == answer.error);
        let why = format!("the sign-in was not completed (`{}`)", code.unwrap_or("error"));
        return Err(Problem::new(403, "not_connected", failure(&service, why).detail));
    };
    let form = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("redirect_uri", &redirect_uri),
        ("code_verifier", &verifier),
    ];
    account.tokens = tokens::request(&account.client, &form)
        .await
        .map_err(|why| failure(&service, format!("asking for its tokens: {why}")))?;
    gate.accounts.connect(caller, account).await?;
    Ok(service)
}

/// Forgets an account, and gives whether the service has revoked its tokens too.
pub async fn disconnect(
    gate: &Gate,
    caller: &Caller,
    user: Option<&str>,
    service: &str,
) -> Result<bool, Problem> {
    let account = gate.accounts.disconnect(caller, user, service).await?;
    Ok(tokens::revoke(&account.client, &account.tokens).await)
}

fn failure(service: &str, why: String) -> Problem {
    Problem::new(502, "not_connected", format!("`{service}` was not connected: {why}"))
}

/// The policy's scopes, or else what the service asks for now and has wanted before.
fn scope(service: &Service, found: &Discovery, before: Option<&Account>) -> String {
    let earlier = before.into_iter().flat_map(|it| [&*it.scope, &it.lacking_scope]);
    let wanted = match &service.scope {
        Some(given) => joined_scopes([given.as_str()]),
        None => joined_scopes([found.scope.as_str()].into_iter().chain(earlier)),
    };
    // On its own, it would take the place of the authorization server's default.
    match !wanted.is_empty() && found.lists("scopes_supported", "offline_access") {
        true => joined_scopes([wanted.as_str(), "offline_access"]),
        false => wanted,
    }
}

/// Each well-formed scope of `lists` once, as far as there is room.
pub(super) fn joined_scopes<'a>(lists: impl IntoIterator<Item = &'a str>) -> String {
    let scopes = lists.into_iter().flat_map(str::split_whitespace);
    let scopes: IndexSet<_> =
        scopes.filter(|it| it.bytes().all(|it| it.is_ascii_graphic())).collect();
    let mut bytes = 0;
    let fitting = scopes.into_iter().take_while(|scope| {
        bytes += scope.len() + 1;
        bytes <= MAX_SCOPE_BYTES
    });
    fitting.collect::<Vec<_>>().join(" ")
}

/// The policy's client, or a new one. A registration that was kept could have been dropped by the
/// authorization server, which would tell only the browser.
async fn client_for(
    service: &Service,
    found: &Discovery,
    redirect_uri: &str,
) -> Result<AccountClient, String> {
    let client = AccountClient {
        resource: found.resource.clone(),
        token_endpoint: found.endpoint("token_endpoint")?,
        revocation_endpoint: found.endpoint("revocation_endpoint").ok(),
        ..AccountClient::default()
    };
    if let Some(given) = &service.client {
        let secret = given.secret.as_ref().map(resolve).transpose().map_err(|it| it.to_string())?;
        let posts_secret = given.auth == ClientAuth::Post;
        return Ok(AccountClient { id: given.id.clone(), secret, posts_secret, ..client });
    }
    if found.metadata.get("registration_endpoint").is_some_and(Value::is_string) {
        return register(found, redirect_uri, client).await;
    }
    // This comes second, because many installations cannot be reached from outside.
    let own = redirect_uri.strip_suffix(CALLBACK).filter(|url| url.starts_with("https://"));
    match own.filter(|_| found.metadata["client_id_metadata_document_supported"] == true) {
        Some(own) => Ok(AccountClient { id: format!("{own}{CLIENT_DOCUMENT}"), ..client }),
        None => Err(format!(
            "its authorization server registers no clients; register one there with the redirect URI \
             {redirect_uri}, and give it as `client_id`"
        )),
    }
}

/// RFC 7591.
async fn register(
    found: &Discovery,
    redirect_uri: &str,
    client: AccountClient,
) -> Result<AccountClient, String> {
    let endpoint = found.endpoint("registration_endpoint")?;
    let mut methods = ["none", "client_secret_basic", "client_secret_post"].into_iter();
    let method = methods
        .find(|it| found.lists("token_endpoint_auth_methods_supported", it))
        .unwrap_or("none");
    let request = client::reaching(&endpoint.url, endpoint.is_public_only)?.post(&endpoint.url);
    let answer = oauth::send(request.json(&description(redirect_uri, method)), PATIENCE).await;
    let answer = answer.map_err(|why| format!("registering a client: {why}"))?;
    let method = answer["token_endpoint_auth_method"].as_str().unwrap_or(method);
    let secret = answer["client_secret"].as_str().filter(|it| !it.is_empty());
    Ok(AccountClient {
        id: answer["client_id"].as_str().ok_or("its registration gave no `client_id`")?.to_owned(),
        secret: secret.map(str::to_owned),
        // Some servers give a public client a secret too, and then look for it in the body.
        posts_secret: method != "client_secret_basic",
        ..client
    })
}

fn description(redirect_uri: &str, method: &str) -> Value {
    let is_local = Url::parse(redirect_uri).is_ok_and(|url| client::is_this_machine(&url));
    json!({
        "client_name": "Doorward",
        "application_type": if is_local { "native" } else { "web" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    })
}

/// Describes the installation at `public_url` to an authorization server that takes a URL as a client's id.
pub fn client_document(public_url: &str) -> Value {
    let mut document = description(&format!("{public_url}{CALLBACK}"), "none");
    document["client_id"] = format!("{public_url}{CLIENT_DOCUMENT}").into();
    document
}
