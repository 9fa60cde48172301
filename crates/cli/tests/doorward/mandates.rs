//! Mandates and receipts.

mod door;
mod record;
mod refusals;
mod ways;

use serde_json::{Value, json};

use crate::harness::*;

const TRANSFERS: &str = "
roles: {payer: {tools: [transfer_funds, create_purchase_order, lookup]}}
agents: {payer: {role: payer}, second: {role: payer}}
rules:
  - {name: transfers, tools: [transfer_funds, wire_payment], action: require_mandate, contract: ACH-TXN-v1}
";

struct Desk {
    site: Site,
    server: Server,
    /// A key for the one agent `payer`.
    agent: Client,
    run: Run,
}

fn taxes() -> Value {
    json!({"amount": 45000, "payee": "IRS"})
}

fn create(client: &Client, contract: &str, criteria: Value) -> String {
    let body = json!({"contractType": contract, "criteria": criteria});
    text(&client.post("/v1/mandates", body).expect(201)["id"])
}

fn transfer(id: &str) -> Value {
    json!({"amount": 45000, "toPayee": "IRS", "mandateId": id})
}

impl Desk {
    /// `more` continues the list of rules, or adds sections.
    fn new(more: &str) -> Self {
        Self::under(&format!("{TRANSFERS}{more}"))
    }

    fn under(policy: &str) -> Self {
        Self::at(Site::new(policy))
    }

    fn at(site: Site) -> Self {
        let (server, agent) = site.serve_agents(&["payer"]);
        Self { run: agent.open("payer"), site, server, agent }
    }

    fn mandate(&self) -> String {
        create(&self.agent, "ACH-TXN-v1", taxes())
    }

    fn pay(&self, id: &str) -> String {
        self.run.verdict("transfer_funds", transfer(id))
    }

    fn used(&self) -> String {
        let id = self.mandate();
        assert_eq!(self.pay(&id), "allow");
        id
    }

    fn receipt(&self, id: &str, amount: Value) -> Answer {
        let evidence = json!({"amount": amount, "payee": "IRS", "reference": "TXN-1"});
        self.agent.post(&format!("/v1/mandates/{id}/receipts"), json!({"evidence": evidence}))
    }

    fn read(&self, id: &str) -> Value {
        self.agent.get(&format!("/v1/mandates/{id}")).expect(200)
    }

    fn person(&self, user: &str, options: &str) -> Client {
        self.server.client(&self.site.key(user, options))
    }
}

#[test]
fn a_receipt_needs_a_used_mandate_and_is_final() {
    let desk = Desk::new("");
    let id = desk.mandate();
    assert_eq!(desk.read(&id)["status"], "ACTIVE");
    assert_eq!(desk.receipt(&id, json!(45000)).expect(409)["code"], "mandate_not_used");
    assert_eq!(desk.pay(&id), "allow");
    assert_eq!(desk.read(&id)["status"], "USED");

    desk.run.close();
    let failed = desk.receipt(&id, json!("45000.01")).expect(201);
    let results =
        failed["checks"].as_array().unwrap().iter().map(|it| [&it["name"], &it["passed"]]);
    assert_eq!(json!(results.collect::<Vec<_>>()), json!([["amount", false], ["payee", true]]));
    assert_eq!(failed["status"], "FAILED");
    assert_eq!(desk.receipt(&id, json!(45000)).expect(409)["code"], "mandate_ended");
    assert_eq!(desk.read(&id), failed);
}

#[test]
fn one_of_many_calls_uses_it_across_nodes_and_a_crash() {
    let desk = Desk::new("");
    let (id, other) = (desk.mandate(), desk.site.serve());
    let runs = [desk.run.clone(), desk.agent.open("payer").on(&other)];
    let mut verdicts = in_parallel(16, |i| runs[i % 2].verdict("transfer_funds", transfer(&id)));
    verdicts.sort();
    assert_eq!(verdicts[0], "allow");
    assert_eq!(verdicts[1..], ["deny mandate_used"; 15]);

    drop((desk.server, other));
    let server = desk.site.serve();
    assert_eq!(desk.run.on(&server).verdict("transfer_funds", transfer(&id)), "deny mandate_used");
}

#[test]
fn a_held_call_does_not_use_it_and_the_approval_does_not_name_it() {
    let desk = Desk::new("  - {name: look, tools: [transfer_funds], action: require_approval}");
    let (first, second) = (desk.mandate(), desk.mandate());
    assert_eq!(desk.pay("invented"), "deny mandate_not_found");
    let held = desk.run.check("transfer_funds", transfer(&first));
    let approval = desk.person("admin@example.com", "--admin").decide(&held, "approve").expect(200);
    assert_eq!(approval["args"], json!({"amount": 45000, "toPayee": "IRS"}));
    assert_eq!(desk.pay("invented"), "deny mandate_not_found");
    assert_eq!(desk.pay(&second), "allow");
    assert_eq!(desk.pay(&first), "hold high_risk_requires_gate");
    assert_eq!(desk.read(&first)["status"], "ACTIVE");
}

#[test]
fn nothing_else_sees_the_id() {
    let desk = Desk::new(
        "  - {name: peek, when: has(args.mandateId), action: deny}
tools: {transfer_funds: {schema: {properties: {amount: {}, toPayee: {}}, additionalProperties: false}}}",
    );
    let id = desk.mandate();
    assert_eq!(desk.run.verdict("lookup", json!({"mandateId": id})), "allow");
    assert_eq!(desk.pay(&id), "allow");
    let call = desk.run.events().pop().unwrap();
    assert_eq!(call["payload"]["args"], json!({"amount": 45000, "toPayee": "IRS"}));
}

#[test]
fn a_repeated_check_is_answered_again_and_keeps_no_argument_in_the_state() {
    let desk = Desk::new("redact: [nightjar]");
    let check = |key: &str, args: Value| {
        let request = desk.run.client.request(reqwest::Method::POST, &desk.run.path("check"));
        let body = json!({"tool": "transfer_funds", "args": args});
        Answer::to(request.header("Idempotency-Key", key).body(body.to_string()))
    };
    let args = json!({"amount": 1, "payee": "nightjar"});
    let refused = check("a", args.clone()).expect(200);
    assert_eq!(refused["criteria"], args);
    assert_eq!(check("a", args.clone()).expect(200), repeated(&refused));

    let id = create(&desk.agent, "ACH-TXN-v1", args.clone());
    let args = json!({"amount": 1, "payee": "nightjar", "mandateId": id});
    check("a", args.clone()).expect(409);
    let allowed = check("b", args.clone()).expect(200);
    assert_eq!(allowed["allowed"], true);
    assert_eq!(check("b", args).expect(200), repeated(&allowed));
    assert!(!desk.site.stores("nightjar\""));
}

#[test]
fn two_rules_are_both_satisfied() {
    let desk = Desk::new(
        "  - {name: also, tools: [transfer_funds], action: require_mandate, contract: ACH-TXN-v1, bind: {description: args.memo}}
  - {name: goods, when: has(args.vendor), action: require_mandate, contract: ACH-PROC-v1}",
    );
    let mut args = json!({
        "amount": 5, "payee": "a", "memo": "m", "vendor": "v", "item": "i", "quantity": 2
    });
    let steps = desk.run.check("transfer_funds", args.clone())["nextSteps"].take();
    let ids =
        [0, 1].map(|i| text(&desk.agent.post("/v1/mandates", &steps[i]["body"]).expect(201)["id"]));
    for id in &ids {
        args["mandateId"] = id.as_str().into();
        assert_eq!(desk.run.verdict("transfer_funds", args.clone()), "deny mandate_required");
    }
    (args["mandateId"], args["memo"]) = (ids.join(",").into(), "other".into());
    assert_eq!(desk.run.verdict("transfer_funds", args.clone()), "deny mandate_mismatch");
    args["memo"] = "m".into();
    assert_eq!(desk.run.verdict("transfer_funds", args), "allow");
    assert!(ids.iter().all(|id| desk.read(id)["status"] == "USED"));
}

#[test]
fn an_observed_rule_refuses_nothing_and_still_uses_a_mandate() {
    let desk = Desk::under(&TRANSFERS.replace("v1}", "v1, mode: observe}"));
    let id = desk.used();
    let again = desk.run.check("transfer_funds", transfer(&id));
    assert_eq!(json!([again["allowed"], again["observed"]["code"]]), json!([true, "mandate_used"]));
    assert_eq!(desk.receipt(&id, json!(45000)).expect(201)["status"], "FULFILLED");
}

#[test]
fn an_owed_receipt_blocks_the_next_call_until_it_is_filed_or_written_off() {
    let desk = Desk::under(&TRANSFERS.replace("v1}", "v1, receipt_first: true}"));
    let (first, second, third) = (desk.used(), desk.mandate(), desk.mandate());
    let refused = desk.run.check("transfer_funds", transfer(&second));
    assert_eq!(refused["code"], "receipt_owed");
    assert_eq!(desk.run.verdict("lookup", json!({})), "allow");
    let path = text(&refused["nextSteps"][0]["path"]);
    assert!(path.contains(&first) && text(&refused["reason"]).contains(&path));
    assert_eq!(
        desk.agent.post(&path, json!({"error": "declined"})).expect(201)["status"],
        "FAILED"
    );
    assert_eq!(desk.pay(&second), "allow");

    let cancel = format!("/v1/mandates/{second}/cancel");
    assert_eq!(desk.agent.post(&cancel, "").expect(409)["code"], "mandate_used");
    desk.person("admin@example.com", "--admin").post(&cancel, "").expect(200);
    assert_eq!(desk.pay(&third), "allow");
}

#[test]
fn open_mandates_are_capped() {
    let desk = Desk::new("mandates: {max_open: 3}");
    let (used, body) = (desk.used(), json!({"contractType": "ACH-TXN-v1", "criteria": taxes()}));
    let answers = in_parallel(8, |_| desk.agent.post("/v1/mandates", &body));
    assert_eq!(answers.iter().filter(|answer| answer.status == 201).count(), 2);
    assert_eq!(
        desk.agent.post("/v1/mandates", &body).expect(409)["code"],
        "too_many_open_mandates"
    );
    desk.receipt(&used, json!(45000)).expect(201);
    desk.mandate();
}

#[test]
fn a_credential_commits_only_its_own_agents() {
    let desk = Desk::new("");
    let both = desk.person(REQUESTER, "--agent payer --agent second");
    let mut body = json!({"contractType": "ACH-TXN-v1", "criteria": taxes()});
    assert!(
        text(&both.post("/v1/mandates", &body).expect(400)["detail"]).contains("Doorward-Agent")
    );
    let request = both.request(reqwest::Method::POST, "/v1/mandates");
    let named = Answer::to(request.header("Doorward-Agent", "second").body(body.to_string()));
    assert_eq!(named.expect(201)["agent"], "second");
    assert_eq!(desk.run.client.post("/v1/mandates", &body).expect(201)["run"], desk.run.id);

    // A key outlives the run that its mandates were recorded in.
    let kept = text(&desk.read(&desk.mandate())["run"]);
    desk.agent.post(&format!("/v1/runs/{kept}/close"), "").expect(200);
    assert_ne!(desk.read(&desk.mandate())["run"], kept);

    desk.site.run("suspend --agent payer").success();
    assert_eq!(desk.agent.post("/v1/mandates", &body).expect(403)["code"], "agent_not_active");
    body["agent"] = "second".into();
    for client in [&desk.agent, &desk.run.client] {
        assert_eq!(client.post("/v1/mandates", &body).expect(403)["code"], "agent_not_on_key");
    }
}

#[test]
fn a_run_can_ask_which_tools_need_one() {
    let desk = Desk::new("");
    let ask = |tool: &str| desk.run.client.get(&desk.run.path(&format!("tools/{tool}")));
    let needs = json!({"mandateRequired": true, "contractTypes": ["ACH-TXN-v1"]});
    assert_eq!(ask("transfer_funds@2").expect(200), needs);
    assert_eq!(ask("a%2Fb").expect(200)["mandateRequired"], false);
    ask("transfer_funds?agent=second").expect(403);
}

#[test]
fn a_run_token_reaches_only_the_mandates_of_its_own_context() {
    let desk = Desk::under(&TRANSFERS.replace("ACH-TXN-v1}", "ACH-TXN-v1, receipt_first: true}"));
    let open = |customer| {
        desk.agent.open_with(json!({"agent": "payer", "context": {"customer": customer}}))
    };
    let listed = |client: &Client| client.get("/v1/mandates").expect(200)["mandates"].take();
    let (own, alike, other) = (open("c-1"), open("c-1"), open("c-2"));
    let id = create(&own.client, "ACH-TXN-v1", taxes());
    let path = format!("/v1/mandates/{id}");

    for stranger in [&other, &desk.run] {
        assert_eq!(listed(&stranger.client), json!([]));
        stranger.client.get(&path).expect(404);
        stranger.client.post(&format!("{path}/cancel"), "{}").expect(404);
        assert_eq!(stranger.verdict("transfer_funds", transfer(&id)), "deny mandate_not_yours");
    }
    assert!([&alike.client, &desk.agent].iter().all(|client| listed(client)[0]["id"] == id));
    assert_eq!(alike.verdict("transfer_funds", transfer(&id)), "allow");

    other.client.post(&format!("{path}/receipts"), json!({"error": "none"})).expect(404);
    let blocked = other.check("transfer_funds", transfer(&desk.mandate()));
    assert!(blocked["code"] == "receipt_owed" && !blocked.to_string().contains(&id), "{blocked}");
    own.close();
    own.client.post(&format!("{path}/receipts"), json!({"error": "none"})).expect(201);
}
