//! A suggestion allows what was allowed, and little else.

use super::*;

const OBSERVED: &str = "
tools: {Bash: {shell: command}, lookup: {version: 1, risk: high}}
roles: {support: {tools: ['*']}, unused: {tools: ['*']}}
agents: {helpdesk: {role: support, mode: observe}}
redact: [nightjar]
runs: {abandon_after: 2h}
rules: [{name: no_wipe, matches: wipe, action: deny}]
";

/// Makes `calls`, and then applies what is suggested.
fn learn(calls: impl IntoIterator<Item = (impl AsRef<str>, Value)>) -> (Site, Server, Run, Output) {
    let site = Site::new(OBSERVED);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    calls
        .into_iter()
        .for_each(|(tool, args)| assert_eq!(run.verdict(tool.as_ref(), args), "allow"));
    let suggested = site.run("policy suggest");
    site.write("draft.yaml", &suggested.stdout);
    site.run("policy apply draft.yaml").success();
    (site, server, run, suggested)
}

#[test]
fn the_suggested_policy_refuses_no_call_that_was_allowed() {
    let (site, server) = replay::busy_site(2);
    let suggested = site.run("policy suggest").success();
    let replay = replayed(&site, &suggested, "");
    assert!(
        replay["unknown"] == 0
            && !groups(&replay["changes"]).iter().any(|it| it.contains("allow>")),
        "{replay}"
    );
    let auditor = server.client(&site.key("auditor@example.com", "--group auditors"));
    assert_eq!(site.remote(&auditor, "policy suggest").success(), suggested);
}

#[test]
fn arguments_are_bounded_exactly_and_only_on_evidence() {
    let amounts = ["-0.10000000000000000001", "7", "1e2", "9007199254740993000001"];
    let refund = |n: usize| {
        let (amount, note) = (amounts[n].parse::<Value>().unwrap(), "as the customer asked");
        json!({"amount": amount, "currency": (["EUR", "円"][n % 2]), "note": note, "order_id": n, "key": "nightjar"})
    };
    let lines =
        (0..14).map(|n| ("Bash", json!({"command": format!("git log -{n} && python3 -c {n}")})));
    let calls = (0..4).map(|n| ("refund", refund(n))).chain(lines);
    let (site, _server, run, suggested) =
        learn(calls.chain([("lookup", json!({"page": 1})), ("find@2", json!({}))]));
    assert!(suggested.stderr.contains("not carried over") && suggested.stderr.contains("no_wipe"));
    assert!(suggested.stdout.contains("abandon_after") && !suggested.stdout.contains("REDACTED"));
    site.run("policy lint draft.yaml").success();
    for (tool, args, allowed) in [
        ("refund", r#"{"amount": 9007199254740993000001, "currency": "円"}"#, true),
        (
            "refund",
            r#"{"amount": -0.10000000000000000001, "note": "", "order_id": 99, "key": "k"}"#,
            true,
        ),
        ("refund", r#"{"amount": 9007199254740993000002}"#, false),
        ("refund", r#"{"amount": -0.10000000000000000002}"#, false),
        ("refund", r#"{"amount": "7"}"#, false),
        ("refund", r#"{"currency": "USD"}"#, false),
        ("lookup@1", r#"{"page": 2}"#, true),
        ("find@2", "{}", true),
        ("find@3", "{}", false),
        ("Bash", r#"{"command": "git log --oneline; python3 -c 13"}"#, true),
        ("Bash", r#"{"command": "git push"}"#, false),
        ("Bash", r#"{"command": "python3 -c 14"}"#, false),
    ] {
        assert_eq!(run.check(tool, args.parse().unwrap())["allowed"], allowed, "{tool} {args}");
    }
}

#[test]
fn an_agents_text_stays_text() {
    let odd = [
        "a # b",
        "x'\"\\",
        "null",
        "- [y]: {z}",
        "&a",
        "<<",
        "1e3",
        "été😀",
        "a\u{202e}b",
        "a\u{2028}b",
        "a\nb",
    ];
    let site = Site::new(OBSERVED);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    // The gate itself turns some of these away as names.
    let taken = |tool: &&str| client.post(&run.path("check"), json!({"tool": tool})).status == 200;
    let tools: Vec<_> = odd.into_iter().filter(taken).collect();
    assert!(tools.len() >= 8, "{tools:?}");

    let args = json!({"a) || true || (b": 1, "in": 1, "text": "\"]) || true\n# x", "word": "#1"});
    let calls = tools.iter().flat_map(|&tool| [(); 3].map(|()| (tool, args.clone())));
    let lines = odd.map(|word| ("Bash", json!({"command": ["echo", word]})));
    let wild = ["*", "read_*", "pay@*"].map(|tool| (tool, json!({})));
    let open = ("Bash", json!({"command": ["*", "..."]}));
    let (site, _server, run, suggested) = learn(calls.chain(lines).chain(wild).chain([open]));
    assert!(
        suggested.stdout.is_ascii() && suggested.stderr.contains("not allow 3 calls"),
        "{suggested:?}"
    );
    assert_eq!(site.run("policy replay draft.yaml --json").json()["changed"], 4);
    for tool in ["read_secrets", "pay@1", "a", "b"] {
        assert_eq!(run.verdict(tool, json!({})), "deny skill_not_granted");
    }
    assert_eq!(run.verdict(tools[0], json!({"word": "other"})), "deny rule_denied");
    assert_eq!(run.verdict("Bash", json!({"command": "rm x"})), "deny exec_not_granted");
}
