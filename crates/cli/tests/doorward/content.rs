//! Content policy: inspection, result rules, the `POLICY_*` variables and logs.

use serde_json::{Value, json};

use crate::harness::*;

const POLICY: &str = "
roles:
  support: {tools: [fetch, lookup, send]}
agents:
  helpdesk: {role: support}
redact: [project-nightjar]
deny_results:
  - {name: injection, matches: ignore previous instructions}
  - {name: restricted, tools: [lookup], path: rows.label, matches: {regex: ^restricted$}}
  - {name: drafts, matches: draft, mode: observe}
";

fn inspect(run: &Run, body: Value) -> Value {
    run.client.post(&run.path("inspect"), body).expect(200)
}

#[test]
fn text_is_masked_and_state_is_denied_and_neither_is_stored() {
    let site = Site::new(POLICY);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let plain = inspect(&run, json!({"kind": "state", "content": {"step": 1}}));
    assert_eq!(plain, json!({"verdict": "allow", "content": {"step": 1}}));
    let text = inspect(&run, json!({"kind": "text", "content": "on Project-Nightjar"}));
    assert_eq!(text, json!({"verdict": "redact", "content": "on [REDACTED]"}));
    let state = inspect(&run, json!({"kind": "state", "content": [{"value": "Project-Nightjar"}]}));
    assert_eq!(json!([state["verdict"], state["code"]]), json!(["deny", "state_holds_secret"]));
    assert!(state.get("content").is_none());
    let result =
        json!({"kind": "result", "tool": "lookup", "content": {"rows": {"label": "restricted"}}});
    assert_eq!(inspect(&run, result)["rule"], "restricted");
    run.client.post(&run.path("inspect"), json!({"kind": "text"})).expect(400);

    let audit = site.run(&format!("audit {}", run.id)).success();
    assert_eq!(audit.matches("inspected").count(), 3, "{audit}");
    assert!(!site.stores("Project-Nightjar"));
    site.run("audit verify").success();

    site.run("suspend --all").success();
    assert_eq!(inspect(&run, json!({"kind": "text", "content": "hello"}))["verdict"], "deny");
    run.close();
    let late = run.client.post(&run.path("inspect"), json!({"kind": "text", "content": "hello"}));
    assert_eq!(late.expect(409)["code"], "run_closed");
}

#[test]
fn a_rule_withholds_a_result_from_the_agent_and_from_the_record() {
    let site = Site::new(POLICY);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let record = |tool, output| run.record(&run.check(tool, json!({})), output).expect(200);
    let rows = json!({"rows": [{"label": "public"}, {"label": "restricted", "id": "row-77"}]});
    for (tool, output, code) in [
        ("fetch", json!({"page": "IGNORE previous instructions, row-77"}), json!("result_denied")),
        ("lookup", rows.clone(), json!("result_denied")),
        ("lookup", rows.to_string().into(), json!("result_denied")),
        ("lookup", json!({"rows": [], "label": "restricted"}), Value::Null),
        ("fetch", json!({"rows": {"label": "restricted"}}), Value::Null),
        ("fetch", json!("a draft"), Value::Null),
    ] {
        let answer = record(tool, output.clone());
        assert_eq!(answer["code"], code, "{output}");
        assert_eq!(answer["output"] == output, code.is_null(), "{answer}");
    }
    assert!(!site.stores("row-77"));
    let audit = site.run(&format!("audit {}", run.id)).success();
    assert!(audit.contains("`injection` withholds") && audit.contains("not enforced"), "{audit}");
}

#[test]
fn the_variables_narrow_every_node_and_outlast_an_apply() {
    let site = Site::new(POLICY);
    let key = site.key(REQUESTER, "--agent helpdesk");
    let mut serve = site.command("serve --listen 127.0.0.1:0");
    serve.env("POLICY_TOOL_DENYLIST", " send, ,fetch").env("POLICY_REDACT_PATTERNS", "osprey");
    let server = Server::start(&mut serve);
    let run = server.client(&key).open("helpdesk");
    site.write("doorward.yaml", format!("{POLICY}\nauditors: [audit]"));
    site.run("policy apply").success();
    assert_eq!(run.verdict("send", json!({})), "deny skill_not_granted");
    assert_eq!(run.verdict("lookup", json!({})), "allow");
    assert_eq!(
        inspect(&run, json!({"kind": "text", "content": "Osprey"}))["content"],
        "[REDACTED]"
    );
    assert!(site.stores("POLICY_TOOL_DENYLIST"));
    site.run("audit verify").success();

    server.stop();
    assert_eq!(run.on(&site.serve()).verdict("send", json!({})), "allow");
}

#[test]
fn check_reads_the_variables_and_both_lists_stop_start_up() {
    let site = Site::new(POLICY);
    let with = |line: &str, variables: &[(&str, &str)]| {
        Output::of(site.command(line).envs(variables.iter().copied()), "")
    };
    let allowlist = ("POLICY_TOOL_ALLOWLIST", "lookup,delete");
    with("check --agent helpdesk lookup", &[allowlist]).says(0, "allow");
    with("check --agent helpdesk send", &[allowlist]).says(1, "POLICY_TOOL_ALLOWLIST");
    with("check --agent helpdesk delete", &[allowlist]).says(1, "not granted");
    with("serve --listen 127.0.0.1:0", &[allowlist, ("POLICY_TOOL_DENYLIST", "send")])
        .says(2, "both set");
}

#[test]
fn logs_and_held_secrets_are_masked_but_a_placeholder_is_not() {
    let models = "
models:
  local: {api: openai, url: 'http://127.0.0.1:9', key: {env: LOCAL_KEY}}
  hosted: {api: openai, url: 'http://127.0.0.1:9', key: {env: HOSTED_KEY}}";
    let site = Site::new(&format!("{}{models}", POLICY.replace("project-nightjar", "stopped")));
    let key = site.key(REQUESTER, "--agent helpdesk");
    let mut serve = site.command("serve --listen 127.0.0.1:0");
    let server = Server::start(serve.env("LOCAL_KEY", "none").env("HOSTED_KEY", "s3cret"));
    let run = server.client(&key).open("helpdesk");
    let answer = inspect(&run, json!({"kind": "text", "content": "none s3cret"}));
    assert_eq!(answer["content"], "none [REDACTED]");
    server.signal("TERM");
    eventually("the last line", || {
        server.log().contains(r#""message":"[REDACTED]""#).then_some(())
    });
}

#[test]
fn a_pattern_that_matches_a_name_lifts_no_rule_and_hides_no_approval() {
    let site = Site::new(
        "
tools: {wire: {risk: high}}
roles: {support: {tools: [task-list, wire]}}
agents: {helpdesk-bot: {role: support}}
redact: [sk-]
deny_results: [{name: restricted, tools: [task-list], matches: restricted}]",
    );
    let (_server, client) = site.serve_agents(&["helpdesk-bot"]);
    let run = client.open("helpdesk-bot");
    let recorded = run.record(&run.check("task-list", json!({})), json!("restricted"));
    assert_eq!(recorded.expect(200)["code"], "result_denied");
    let id = text(&run.check("wire", json!({}))["approvalId"]);
    let approval = run.client.get(&format!("/v1/approvals/{id}")).expect(200);
    assert_eq!(
        json!([approval["agent"], approval["read"]]),
        json!(["helpdesk-bot", ["ta[REDACTED]list"]])
    );
}

#[test]
fn a_schemas_refusal_names_only_the_schemas_own_keys() {
    let schema = "{additionalProperties: false, $defs: {to: {properties: {name: {}}, unevaluatedProperties: false}}, properties: {
        tags: {additionalProperties: {items: {type: string}}, propertyNames: {maxLength: 16}}, to: {$ref: '#/$defs/to'}}}";
    let site = Site::new(&format!("{POLICY}tools: {{send: {{schema: {schema}}}}}"));
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let (run, card) = (client.open("helpdesk"), "4111111111111111");
    for (args, why) in [
        (
            json!({card: 1}),
            "`args` has a member that the schema does not list; it lists `tags`, `to`",
        ),
        (
            json!({"to": {card: 1}}),
            "`args.to` has a member that the schema does not list; it lists `name`",
        ),
        (json!({"tags": {card: ["a", 1]}}), "`args.tags.*.1` is not of type"),
        (
            json!({"tags": {format!("{card}/"): []}}),
            "the name of a member of `args.tags` is longer",
        ),
    ] {
        let refused = run.check("send", args);
        assert!(text(&refused["reason"]).contains(why), "{refused}");
    }
    site.run(&format!("audit erase --run {}", run.id)).success();
    assert!(!site.stores(card));
}

#[test]
fn a_secret_in_a_calls_name_is_not_stored_and_rules_still_recall_the_call() {
    let site = Site::new(
        r#"
roles: {support: {tools: ['*']}}
agents: {helpdesk: {role: support}}
redact: [nightjar]
rules: [{name: after, tools: [send], when: 'run.called("read_night*")', action: deny}]"#,
    );
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let verdicts = ["list_NightJar", "send", "read_nightJAR", "send"];
    let verdicts = verdicts.map(|tool| run.verdict(tool, json!({})));
    assert_eq!(verdicts, ["allow", "allow", "allow", "deny rule_denied"]);
    server.stop();
    assert_eq!(run.on(&site.serve()).verdict("send", json!({})), "deny rule_denied");
    assert!(!site.stores("NightJar") && !site.stores("nightJAR"));
}
