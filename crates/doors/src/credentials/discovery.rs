//! Finding a service's authorization server, as MCP's authorization specification has it.
//!
//! All of it is the service's word, so each address is checked before it is dialled. No error quotes
//! the service's own URL, which may be a secret.

use std::time::Duration;

use axum::http::header::{ACCEPT, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use doorward_gate::{DiscoveredUrl, url_of};
use doorward_policy::{Secret, Service, ServicePlace, is_private_endpoint};
use doorward_value::{Value, json};
use doorward_web::{client, oauth};
use url::Url;

pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// A service's authorization server, and what to ask it for.
pub(super) struct Discovery {
    pub(super) issuer: String,
    /// The authorization server's own description (RFC 8414).
    pub(super) metadata: Value,
    pub(super) resource: String,
    /// The scopes that the service asks for.
    pub(super) scope: String,
    vouched: Vouching,
}

/// Which discovered addresses may be private ones.
enum Vouching {
    None,
    /// Those on the host of a `url` that the root policy gives.
    Host(Url),
    /// The root policy names the authorization server.
    All,
}

impl Vouching {
    fn admit(&self, url: &str) -> Result<DiscoveredUrl, String> {
        let parsed = Url::parse(url).ok().filter(|_| is_private_endpoint(url));
        let parsed = parsed.ok_or("it is not an `https://` URL")?;
        let is_here = client::is_this_machine(&parsed);
        let is_public_only = match self {
            Self::None => true,
            Self::Host(own) => {
                own.host() != parsed.host() && !(is_here && client::is_this_machine(own))
            }
            Self::All => false,
        };
        if is_public_only && (is_here || client::require_public(url).is_err()) {
            return Err(
                "its address is private, and the root policy does not name the `issuer`".into()
            );
        }
        Ok(DiscoveredUrl { url: url.to_owned(), is_public_only })
    }
}

impl Discovery {
    pub(super) async fn of(service: &Service) -> Result<Self, String> {
        let url = url_of(service).map_err(|error| error.to_string())?;
        let url = Url::parse(&url).map_err(|_| "its address is not a URL")?;
        let is_named = !matches!(service.place, ServicePlace::Host { url: None, .. });
        let is_vouched = is_named && !service.is_public_only;
        let near = if is_vouched { Vouching::Host(url.clone()) } else { Vouching::None };
        let (described, asked) = describe(service, &url, &near).await?;

        let resource = match (&service.resource, described["resource"].as_str()) {
            (Some(given), _) => given.clone(),
            (None, Some(named))
                if covers(named, &url) || covers(named, &known_as(service, &url)) =>
            {
                named.to_owned()
            }
            (None, _) if described.is_null() => {
                let known = known_as(service, &url);
                known.origin().ascii_serialization()
                    + Some(known.path()).filter(|it| *it != "/").unwrap_or("")
            }
            (None, _) => return Err(
                "its metadata describes another resource; if that is right, give it as `resource`"
                    .into(),
            ),
        };
        // Servers of revision 2025-03-26 have no such metadata, and are their own authorization server.
        let issuer = service.issuer.as_deref().or(described["authorization_servers"][0].as_str());
        let issuer = issuer.map_or_else(|| url.origin().ascii_serialization(), str::to_owned);
        let vouched =
            if service.issuer.is_some() && !service.is_public_only { Vouching::All } else { near };
        let metadata = authorization_server(&issuer, &vouched).await?;
        let mut found = Self { issuer, metadata, resource, scope: String::new(), vouched };

        // Entra takes PKCE and does not say so. Whoever names an issuer vouches for that.
        let is_silent = found.metadata.get("code_challenge_methods_supported").is_none();
        if !(found.lists("code_challenge_methods_supported", "S256")
            || is_silent && service.issuer.is_some())
        {
            return Err("its authorization server does not offer PKCE with S256".into());
        }
        let listed = described["scopes_supported"].as_array().into_iter().flatten();
        found.scope =
            asked.unwrap_or_else(|| listed.filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        Ok(found)
    }

    /// Whether the metadata's list `key` has `item`.
    pub(super) fn lists(&self, key: &str, item: &str) -> bool {
        self.metadata[key].as_array().is_some_and(|list| list.iter().any(|it| it == item))
    }

    pub(super) fn endpoint(&self, key: &str) -> Result<DiscoveredUrl, String> {
        let url = self.metadata[key]
            .as_str()
            .ok_or_else(|| format!("its authorization server has no `{key}`"))?;
        self.vouched.admit(url).map_err(|why| format!("its `{key}` is refused: {why}"))
    }
}

/// The service's metadata (RFC 9728), or null, and the scopes that its challenge asks for.
async fn describe(
    service: &Service,
    url: &Url,
    vouched: &Vouching,
) -> Result<(Value, Option<String>), String> {
    let is_public_only = matches!(vouched, Vouching::None);
    let mut challenge = HeaderMap::new();
    if let ServicePlace::Server(_) = service.place {
        let request = client::reaching(url.as_str(), is_public_only)?.post(url.clone());
        let request =
            request.header(ACCEPT, "application/json, text/event-stream").timeout(PATIENCE);
        let answer =
            request.json(&json!({"jsonrpc": "2.0", "id": 0, "method": "ping"})).send().await;
        let answer = answer.map_err(client::describe)?;
        if answer.status() == StatusCode::UNAUTHORIZED {
            challenge = answer.headers().clone();
        }
    }
    let own = |url: String| DiscoveredUrl { url, is_public_only };
    let places = match challenge_part(&challenge, "resource_metadata") {
        Some(named) if Url::parse(&named).is_ok_and(|it| it.origin() == url.origin()) => {
            vec![own(named)]
        }
        Some(named) => {
            vec![
                vouched
                    .admit(&named)
                    .map_err(|why| format!("its `resource_metadata` is refused: {why}"))?,
            ]
        }
        None => {
            let root = url.origin().ascii_serialization() + "/.well-known/oauth-protected-resource";
            vec![own(format!("{root}{}", url.path().trim_end_matches('/'))), own(root)]
        }
    };
    Ok((first_document(places).await.unwrap_or_default(), challenge_part(&challenge, "scope")))
}

async fn authorization_server(issuer: &str, vouched: &Vouching) -> Result<Value, String> {
    let refused = |why| format!("its authorization server is refused: {why}");
    let is_public_only = vouched.admit(issuer).map_err(refused)?.is_public_only;
    let places = metadata_urls(issuer).into_iter().map(|url| DiscoveredUrl { url, is_public_only });
    let metadata = first_document(places.collect()).await.map_err(|why| {
        format!("no authorization server was found ({why}); if it has one, give that as `issuer`")
    })?;
    if metadata["issuer"] != issuer {
        return Err("its authorization server's metadata names another issuer".into());
    }
    Ok(metadata)
}

/// In the order in which they have to be tried.
fn metadata_urls(issuer: &str) -> Vec<String> {
    let Ok(url) = Url::parse(issuer) else { return Vec::new() };
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ]
}

async fn first_document(mut places: Vec<DiscoveredUrl>) -> Result<Value, String> {
    places.dedup();
    let mut failure = String::new();
    for DiscoveredUrl { url, is_public_only } in places {
        match oauth::send(client::reaching(&url, is_public_only)?.get(&url), PATIENCE).await {
            Ok(document) => return Ok(document),
            Err(why) => failure = why.to_string(),
        }
    }
    Err(failure)
}

/// The address by which others know the service, with nothing of a secret.
fn known_as(service: &Service, url: &Url) -> Url {
    let known = match &service.place {
        ServicePlace::Server(Secret::Plain(_)) => return url.clone(),
        ServicePlace::Server(_) => url.origin().ascii_serialization(),
        ServicePlace::Host { name, .. } => format!("https://{name}"),
    };
    Url::parse(&known).unwrap_or_else(|_| url.clone())
}

/// Whether `url` is the resource, or lies within it. Otherwise a server could ask for another's tokens.
fn covers(resource: &str, url: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let within = format!("{}/", resource.path().trim_end_matches('/'));
        resource.origin() == url.origin() && format!("{}/", url.path()).starts_with(&within)
    })
}

/// A parameter of an answer's `Bearer` challenge.
pub(crate) fn challenge_part(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|line| line.to_str().ok());
    let challenges =
        lines.flat_map(|line| http_auth::ChallengeParser::new(line).map_while(Result::ok));
    let mut parts =
        challenges.filter(|it| it.scheme.eq_ignore_ascii_case("bearer")).flat_map(|it| it.params);
    parts.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the text of each address is judged here. Nothing is looked up or dialled.
    #[test]
    fn a_service_cannot_lead_to_a_private_address_that_the_policy_does_not_name() {
        let beside = |url: &str| Vouching::Host(url.parse().unwrap());
        let is_public_only =
            |vouched: &Vouching, url| vouched.admit(url).ok().map(|it| it.is_public_only);
        for vouched in [Vouching::None, beside("https://mcp.example/mcp")] {
            assert_eq!(is_public_only(&vouched, "https://login.example/token"), Some(true));
            for url in [
                "http://login.example/",
                "https://user:word@login.example/",
                "javascript:alert(1)",
                "http://localhost:1/",
                "https://a.localhost/",
                "https://127.1/",
                "https://[::1]/",
            ] {
                assert_eq!(is_public_only(&vouched, url), None, "{url}");
            }
        }
        assert_eq!(
            is_public_only(&beside("https://mcp.example/mcp"), "https://mcp.example:8443/"),
            Some(false)
        );
        assert_eq!(
            is_public_only(&beside("http://127.0.0.1:1/mcp"), "http://localhost:2/"),
            Some(false)
        );
        assert_eq!(
            is_public_only(&beside("http://127.0.0.1:1/mcp"), "https://login.example/"),
            Some(true)
        );
        assert_eq!(is_public_only(&Vouching::All, "http://login.example/"), None);
    }

    #[test]
    fn a_resource_covers_only_what_lies_within_it() {
        let url = "https://mcp.example/team/mcp?project=1".parse().unwrap();
        for resource in
            ["https://mcp.example", "https://MCP.example/team/", "https://mcp.example/team/mcp"]
        {
            assert!(covers(resource, &url), "{resource}");
        }
        for resource in
            ["https://mcp.example/te", "https://mcp.example:1/", "https://other.example/", "mcp"]
        {
            assert!(!covers(resource, &url), "{resource}");
        }
    }

    #[test]
    fn an_issuer_with_a_path_has_three_places() {
        assert_eq!(
            metadata_urls("https://login.example/tenant/"),
            [
                "https://login.example/.well-known/oauth-authorization-server/tenant",
                "https://login.example/.well-known/openid-configuration/tenant",
                "https://login.example/tenant/.well-known/openid-configuration",
            ]
        );
    }
}
