//! The forward proxy.

use super::*;

#[test]
fn a_program_sets_its_proxy_and_trusts_the_installation() {
    let world = World::new(
        "hosts: {api.example: {URL, BEARER}, docs.example: {URL}}\n\
         roles: {bot: {http: ['GET api.example/*', 'GET docs.example/*']}}\nagents: {bot: {role: bot}}",
    );
    let (first, bot) = world.serve();
    world.site.write("ca.pem", text(&bot.get("/ca.pem").expect(200)));
    // The certificate outlasts a restart.
    first.stop();
    let (server, bot) = world.serve();
    let curl = |key: &str, options: &str| {
        let proxy = server.url.replace("//", &format!("//bot:{key}@"));
        shell_in(&world.site, &format!("curl -sS --cacert ca.pem --proxy {proxy} {options}"))
    };
    for (options, said) in [
        ("--http2 -w %{http_version} https://api.example/echo", "}2"),
        ("--http1.1 -w %{http_version} https://api.example/echo", "}1.1"),
        ("--proxy-anyauth https://api.example/echo", "Bearer [REDACTED]"),
        ("http://api.example/echo", "Bearer [REDACTED]"),
        ("--proxytunnel http://api.example/echo", "Bearer [REDACTED]"),
        ("http://api.example/v1/whoami", r#"{"ok":true}"#),
        ("-H Host:api.example https://docs.example/echo", "ambiguous_request"),
        ("-L https://api.example/moved?to=https://other.example/x", "`GET other.example/x`"),
        ("--path-as-is https://api.example/a/../echo", "never granted"),
    ] {
        curl(&bot.key, options).says(0, said);
    }
    let seen = world.seen();
    assert_eq!(seen.len(), 7);
    assert!(seen.iter().all(|it| it["headers"]["proxy-authorization"].is_null()));
    assert!(curl("wrong", "https://api.example/echo").stderr.contains("407"));
    server.stop();
}
