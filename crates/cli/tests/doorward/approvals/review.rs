//! Waiting calls follow the policy in force, and go when their caller is stopped.

use serde_json::{Value, json};

use super::{Desk, WIRES, path};
use crate::harness::*;

impl Desk {
    fn apply(&self, policy: &str) {
        self.site.write("doorward.yaml", policy);
        self.site.run("policy apply").success();
    }

    fn status(&self, held: &Value) -> Value {
        self.agent.get(&path(held)).expect(200)["status"].take()
    }
}

fn waiting_for(person: &Client) -> usize {
    person.get("/v1/approvals").expect(200)["approvals"].as_array().unwrap().len()
}

#[test]
fn a_waiting_call_goes_to_whom_the_new_policy_names() {
    let policy = WIRES.replace("tools: [wire], ", "tools: [wire], when: run.context.big, ");
    let desk = Desk::new(&policy);
    let legal = desk.person("legal@example.com", "--group legal");
    let run = desk.agent.open_with(json!({"agent": "payer", "context": {"big": true}}));
    let held = run.check("wire", json!({"to": "a"}));
    run.close();

    desk.apply(&policy.replace("[finance]", "[legal]"));
    desk.finance.decide(&held, "approve").expect(403);
    desk.finance.get(&path(&held)).expect(404);
    assert_eq!((waiting_for(&desk.finance), waiting_for(&legal)), (0, 1));
    assert_eq!(legal.decide(&held, "approve").expect(200)["status"], "approved");
}

#[test]
fn a_vote_counts_only_for_the_rules_that_its_voter_saw() {
    let desk = Desk::new(WIRES);
    let held = desk.wire("a");
    desk.finance.decide(&held, "approve").expect(200);
    let more = "name: sanctions, action: require_approval, approvers: {groups: [finance]}";
    desk.apply(&format!("{WIRES}  - {{{more}}}"));
    assert_eq!(desk.status(&held), "pending");
    assert_eq!(desk.wire("a")["rule"], "sanctions");
    desk.finance.decide(&held, "approve").expect(200);
    assert_eq!(desk.wire("a")["verdict"], "allow");
    let call = desk.run.events().pop().unwrap();
    assert_eq!(call["detail"]["approvedBy"], json!(["finance@example.com"]));
}

#[test]
fn a_call_that_the_new_policy_decides_itself_is_withdrawn() {
    let desk = Desk::new(WIRES);
    let [denied, freed, kept] = ["a", "b", "c"].map(|to| desk.wire(to));
    let policy = WIRES.replace("tools: [wire], ", "tools: [wire], when: args.to != 'b', ");
    desk.apply(&format!("{policy}  - {{name: blocked, when: args.to == 'a', action: deny}}"));

    eventually("the withdrawals", || {
        let events = desk.run.events();
        (events.iter().filter(|it| it["type"] == "approval_withdrawn").count() == 2).then_some(())
    });
    let statuses = [&denied, &freed, &kept].map(|held| desk.status(held));
    assert_eq!(statuses, ["withdrawn", "withdrawn", "pending"]);
    desk.finance.decide(&denied, "approve").expect(409);
    assert_eq!([&desk.wire("a")["verdict"], &desk.wire("b")["verdict"]], ["deny", "allow"]);
    desk.site.run(&format!("audit {}", desk.run.id)).says(0, "the policy now denies the call");
}

#[test]
fn one_persons_waiting_calls_take_no_room_from_anothers() {
    let desk = Desk::new(&format!("{WIRES}approvals: {{max_pending: 2}}"));
    let other = desk.person("other@example.com", "--agent payer");
    let others = other.open("payer");
    let held = ["a", "b"].map(|to| desk.wire(to));
    assert_eq!(desk.wire("c")["code"], "too_many_pending_approvals");
    assert_eq!(others.check("wire", json!({"to": "a"}))["verdict"], "hold");

    desk.site.run(&format!("suspend --run {}", desk.run.id)).success();
    assert_eq!(held.map(|held| desk.status(&held)), ["withdrawn", "withdrawn"]);
    assert_eq!(waiting_for(&desk.finance), 1);
    desk.site.run(&format!("key revoke {}", other.key)).success();
    assert_eq!(waiting_for(&desk.finance), 0);
    assert_eq!(desk.agent.open("payer").check("wire", json!({"to": "c"}))["verdict"], "hold");
}
