//! The `oidc` section, and a server's `auth`.

use crate::support::{load, mistakes};

const AGENTS: &str = "roles: {r: {}}\nagents: {helpdesk: {role: r}, other: {role: r}}\n";

#[test]
fn a_star_lets_tokens_act_as_every_agent() {
    let text = format!("{AGENTS}oidc: {{issuer: 'https://a.example', audience: a, agents: ['*']}}");
    let policy = load(&[("doorward.yaml", &text)]).unwrap();
    assert_eq!(policy.settings().oidc.as_ref().unwrap().agents, ["helpdesk", "other"]);
}

#[test]
fn an_unsafe_oidc_section_does_not_load() {
    for (keys, said) in [
        ("", "accepts no token"),
        ("audience: a", "go together"),
        ("audience: a, agents: [helpdsk]", "did you mean `helpdesk`"),
        ("audience: a, agents: [], api: {audience: a, clients: [c]}", "must all differ"),
        ("audience: a, agents: [], console: {client_id: a}", "must all differ"),
        ("api: {audience: a, clients: []}", "admits no token"),
        ("console: {client_id: a, client_secret: hunter2}", "may not stand in the policy"),
        ("console: {client_id: a}, scopes: [a b]", "one word"),
    ] {
        let found = mistakes(&format!("{AGENTS}oidc: {{issuer: 'https://a.example', {keys}}}"));
        assert!(found.contains(said) && !found.contains("hunter2"), "{keys}: {found}");
    }
}

#[test]
fn only_https_and_loopback_are_trusted_with_secrets() {
    for (url, trusted) in [
        ("https://login.example.com/token", true),
        ("http://localhost:8080/", true),
        ("http://127.0.0.1/", true),
        ("http://[::1]/", true),
        ("http://login.example.com/", false),
        ("http://localhost.example.com/", false),
        ("http://127.0.0.1@login.example.com/", false),
        ("https://user:password@login.example.com/", false),
        ("login.example.com", false),
    ] {
        let text = format!("oidc: {{issuer: '{url}', console: {{client_id: a}}}}");
        assert_eq!(load(&[("doorward.yaml", &text)]).is_ok(), trusted, "{url}");
    }
}
