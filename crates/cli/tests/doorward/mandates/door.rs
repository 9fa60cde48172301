//! Mandates on the tool door.

use super::*;
use crate::tool_door::support::*;

const RULE: &str =
    "{name: payments, tools: ['*pay'], action: require_mandate, contract: ACH-TXN-v1";

fn api(mcp: &Mcp, method: &str, path: &str, body: &Value) -> Value {
    let answer = mcp.call("doorward_api", json!({"method": method, "path": path, "body": body}));
    serde_json::from_str(&words(&answer)).expect("JSON")
}

#[test]
fn a_model_that_reads_only_the_text_gets_to_fulfilled() {
    let door = Door::open(&[("a", "handshake", Http)], &format!("rules: [{RULE}}}]"));
    for mcp in door.clients() {
        let mut args = json!({"amount": 45000, "toPayee": "IRS"});
        let refusal = words(&mcp.call("a__pay", args.clone()));
        let (_, request) = refusal.split_once("send POST ").expect("a request");
        let (path, body) = request.split_once(' ').expect("a body");
        let body = serde_json::Deserializer::from_str(body).into_iter().next().unwrap().unwrap();

        let steps = api(&mcp, "POST", path, &body)["nextSteps"].take();
        args.as_object_mut().unwrap().extend(steps[0]["args"].as_object().unwrap().clone());
        assert_eq!(
            words(&mcp.call("a__pay", args.clone())),
            r#"a {"amount":45000,"toPayee":"IRS"}"#
        );
        let receipt = api(&mcp, "POST", &text(&steps[1]["path"]), &steps[1]["body"]);
        assert_eq!(receipt["status"], "FULFILLED");
        assert_eq!(code(&mcp.call("a__pay", args)), "mandate_used");
    }
    assert_eq!(door.calls("a").len(), 2);
}

#[test]
fn the_tools_are_listed_where_needed_and_reach_only_the_agents_own_mandates() {
    let door = Door::open(&[("a", "stateless", Http)], &format!("rules: [{RULE}}}]"));
    let [mcp, _] = door.clients();
    let listed = mcp.request("tools/list", json!({}))["result"]["tools"].take();
    let gated = listed.as_array().unwrap().iter();
    let gated = gated.filter(|tool| tool["inputSchema"]["properties"]["mandateId"].is_object());
    assert_eq!(gated.map(|tool| &tool["name"]).collect::<Vec<_>>(), ["a__pay"]);
    assert_eq!(mcp.list("tools", "name")[..2], ["doorward_discover", "doorward_api"]);
    assert!(words(&mcp.call("doorward_discover", json!({}))).contains("ACH-PROC-v1"));
    let idle = door.server.client(&door.site.key(REQUESTER, "--agent idle"));
    assert!(Mcp::stateless(&idle, json!({})).list("tools", "name").is_empty());

    let refused = api(&mcp, "POST", "/v1/mandates", &json!({"contractType": "ACH-TXN-v1"}));
    let as_text = refused["example"].to_string().into();
    let id = text(&api(&mcp, "POST", "/v1/mandates", &as_text)["id"]);
    assert_eq!(
        api(&mcp, "GET", "/v1/mandates?status=ACTIVE", &Value::Null)["mandates"][0]["id"],
        id
    );

    // An administrator's key gives the model behind it no administrator's powers.
    let admin = Mcp::stateless(&door.admin(), json!({}));
    for (method, path) in
        [("POST", format!("/v1/mandates/{id}/cancel")), ("GET", "/v1/policy".into())]
    {
        let call = json!({"name": "doorward_api", "arguments": {"method": method, "path": path}});
        let answer = messages(admin.send("tools/call", call).header("Doorward-Agent", "helpdesk"));
        assert!(words(&answer.last().unwrap()).contains(r#""status":404"#), "{path}");
    }
}

#[test]
fn a_first_hand_receipt_stands_against_the_agents_word() {
    let site = Site::new("");
    let evidence = "{amount: result.paid.0, payee: args.toPayee, reference: result.id}";
    site.write(
        "bank.mjs",
        BANK.replace("SERVER", &repository("tests/mcp/server.mjs").to_string_lossy()),
    );
    let sandbox = json!({"read": [repository("tests/mcp")]});
    let servers = json!({"bank": {"command": ["node", site.path("bank.mjs")], "sandbox": sandbox}});
    site.write(
        "doorward.yaml",
        format!("{GRANTS}servers: {servers}\nrules: [{RULE}, evidence: {evidence}}}]"),
    );
    let (_server, agent) = site.serve_agents(&["helpdesk"]);
    let mcp = Mcp::stateless(&agent, json!({}));

    for (reply, status) in [
        (
            json!({"content": [], "structuredContent": {"paid": ["45000.00"], "id": "T1"}}),
            "FULFILLED",
        ),
        (
            json!({"content": [{"type": "text", "text": r#"{"paid": [45000], "id": "T2"}"#}]}),
            "FULFILLED",
        ),
        (json!({"content": [], "structuredContent": {"paid": [54000], "id": "T3"}}), "FAILED"),
        (json!({"content": [{"type": "text", "text": "done"}]}), "FAILED"),
        (
            json!({"content": [], "structuredContent": {"paid": [45000], "id": "T4"}, "isError": true}),
            "FAILED",
        ),
    ] {
        let id = create(&agent, "ACH-TXN-v1", taxes());
        let mut args = transfer(&id);
        args["reply"] = reply;
        mcp.call("bank__pay", args);
        let report = json!({"evidence": {"amount": 45000, "payee": "IRS", "reference": "mine"}});
        agent.post(&format!("/v1/mandates/{id}/receipts"), report).expect(409);
        let mandate = agent.get(&format!("/v1/mandates/{id}")).expect(200);
        assert_eq!(
            json!([mandate["status"], mandate["firstHand"]]),
            json!([status, true]),
            "{mandate}"
        );
    }
    site.run("audit verify").success();
}

/// A server whose `pay` answers as its caller says.
const BANK: &str = r#"
import { Server } from "SERVER";
const tools = () => ({ pay: { run: ({ args }) => args.reply } });
new Server({ eras: ["stateless"], note() {}, tools, prompts: {}, resources: [], templates: [] }).stdio();
"#;
