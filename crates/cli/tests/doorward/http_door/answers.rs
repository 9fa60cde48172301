//! What comes back.

use std::io::Read;

use super::*;

const HOSTS: &str = "
hosts:
  api.example: {URL, BEARER}
  git.example: {URL, auth: {basic: {username: bot, password: {env: SECRET}}}}
  screened.example: {URL, content_policy: true}
roles: {bot: {http: ['GET api.example/*', 'GET git.example/*', 'GET screened.example/*']}}
agents: {bot: {role: bot}}
redact: [codename-falcon]
deny_results: [{name: injected, matches: ignore previous}]
";

fn get(client: &Client, place: &str) -> reqwest::blocking::Response {
    request(client, &format!("GET {place}")).send().unwrap()
}

#[test]
fn a_credential_is_masked_however_it_comes_back() {
    let world = World::new(HOSTS);
    let (_server, bot) = world.serve();
    assert_eq!(get(&bot, "git.example/echo").headers()["x-heard"], "Basic [REDACTED]");
    for place in ["api.example/split", "api.example/gzip"] {
        assert_eq!(get(&bot, place).text().unwrap(), "key [REDACTED].");
    }
    assert_eq!(outcome(request(&bot, "GET api.example/brotli")), "answer_unreadable");
    let large = get(&bot, "api.example/large");
    let (stated, bytes) = (large.content_length(), large.bytes().unwrap());
    assert_eq!(stated, Some(bytes.len() as u64));
    assert!(
        bytes[..3 << 20].iter().all(|it| *it == 0xfe)
            && bytes[3 << 20..].starts_with(b"[REDACTED]*")
    );
    assert!(!world.site.stores(SECRET));
}

#[test]
fn all_else_passes_as_it_is_unless_the_host_asks_for_the_content_policy() {
    let world = World::new(HOSTS);
    let (_server, bot) = world.serve();
    let notes = get(&bot, "api.example/notes").text().unwrap();
    assert!(notes.contains("codename-falcon") && notes.contains("ghp_a1B2"));
    assert_eq!(outcome(request(&bot, "GET api.example/injected")), "allow");
    let packed = get(&bot, "api.example/gzip?clean");
    assert_eq!(packed.headers()["content-encoding"], "gzip");
    assert!(packed.bytes().unwrap().starts_with(&[0x1f, 0x8b]));

    let notes = Answer::to(request(&bot, "GET screened.example/notes")).expect(200);
    assert!(notes["note"] == "[REDACTED]" && text(&notes["token"]).starts_with("[REDACTED"));
    assert_eq!(outcome(request(&bot, "GET screened.example/injected")), "result_denied");
    assert!(!world.site.stores("ghp_a1B2"));
}

#[test]
fn events_flow_as_they_come_and_a_broken_answer_never_looks_whole() {
    let world = World::new(HOSTS);
    let (_server, bot) = world.serve();
    let (mut events, mut first, mut rest) =
        (get(&bot, "api.example/events"), [0; 9], String::new());
    events.read_exact(&mut first).unwrap();
    get(&bot, "api.example/release");
    events.read_to_string(&mut rest).unwrap();
    assert_eq!((&first, rest.as_str()), (b"data: 1\n\n", "data: 2\n\n"));
    assert!(
        request(&bot, "GET api.example/broken")
            .send()
            .and_then(|it| it.error_for_status()?.text())
            .is_err()
    );
    let outcomes: Vec<_> =
        world.events("result").iter().map(|it| text(&it["detail"]["outcome"])).collect();
    assert_eq!(outcomes, ["succeeded", "succeeded", "failed"]);
}

#[test]
fn a_redirect_returns_to_the_client() {
    let world = World::new(HOSTS);
    let (_server, bot) = world.serve();
    for (to, location) in [
        ("https://other.example/x", "https://other.example/x"),
        ("https://api.example.other.example/x", "https://api.example.other.example/x"),
        ("https://api.example/x", "/http/api.example/x"),
        ("/v1/runs", "/http/api.example/v1/runs"),
    ] {
        let moved = get(&bot, &format!("api.example/moved?to={to}"));
        assert_eq!(
            (moved.status().as_u16(), moved.headers()["location"].to_str().unwrap()),
            (302, location)
        );
    }
    assert_eq!(world.seen().len(), 4);
}
