//! MCP servers, and the grants for what they offer.

use doorward_policy::{Kind, Person};

use crate::support::{Gate, load, mistakes};

#[test]
fn a_mistaken_server_is_named_and_its_secrets_are_not() {
    for (server, said) in [
        ("{}", "exactly one of `url` and `command`"),
        ("{url: 'https://a.example', command: [a]}", "exactly one of `url` and `command`"),
        ("{command: []}", "`command` is empty"),
        ("{url: 'ftp://a.example'}", "expected a URL"),
        ("{url: 'https://app:hunter2@a.example'}", "may not stand in the policy"),
        ("{url: 'https://a.example', env: {A: b}}", "`env` goes only with `command`"),
        ("{command: [a], auth: {bearer: {env: A}}}", "`auth` and `token_env` go together"),
        ("{command: [a], env: {'A=B': c}}", "is not the name of a variable"),
        ("{command: [a], prefix: 'a*'}", "a prefix is at most 64"),
    ] {
        let found = mistakes(&format!("servers: {{a: {server}}}"));
        assert!(found.contains(said) && !found.contains("hunter2"), "{server}: {found}");
    }
}

#[test]
fn what_is_offered_is_what_the_grant_layer_allows() {
    let text = "
tools: {a__pay: {version: 2}}
roles: {worker: {tools: [a__pay@2, 'a__read_*'], prompts: [a__greet], resources: ['a__file:///docs/*']}}
agents: {bot: {role: worker}}";
    let (policy, mut gate) = (load(&[("doorward.yaml", text)]).unwrap(), Gate::new(text));
    let names = [
        "a__pay",
        "a__read_file",
        "a__greet",
        "a__file:///docs/x",
        "a__file:///docs/../x",
        "b__pay",
    ];
    let mut offered = Vec::new();
    for kind in [Kind::Tool, Kind::Prompt, Kind::Resource] {
        for name in names {
            let offers = policy.offers("bot", &Person::default(), kind, name);
            assert_eq!(offers, gate.acting_as("bot").code(kind, name, "{}") == "allow", "{name}");
            offered.extend(offers.then_some(name));
        }
    }
    assert_eq!(offered, names[..4]);
}
