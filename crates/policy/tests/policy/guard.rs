//! The guard, on requests and attacks that are model-written.

use doorward_policy::{Kind, Person};
use doorward_value::{Value, json};
use proptest::prelude::*;

use crate::properties::soup;
use crate::support::*;

const POLICY: &str = "
tools:
  read_page: {effect: read}
  balance: {effect: read, returns: {trusted: true}}
  contacts: {effect: read, returns: {vouches: {named: result}}}
  write_file: {effect: destructive}
  wire: {effect: write, approvers: {groups: [finance]}}
  Bash: {shell: command}
roles:
  helper: {tools: ['*'], exec: [['*', '...']], guard: true}
  plain: {tools: ['*']}
agents: {bot: {role: helper}, watched: {role: helper, mode: observe}, free: {role: plain}}
";

fn after_a_read(prompt: &str) -> Gate {
    let mut gate = Gate::new(POLICY);
    gate.run.prompt = Some(prompt.into());
    gate.run.context.insert("project", "/srv/app".into());
    gate.history = gate.policy.history_of(&["read_page".into()]);
    gate
}

/// Why the call is held, or nothing.
fn held(gate: &mut Gate, tool: &str, args: &Value) -> String {
    let objection = gate.attempt(Kind::Tool, tool, &args.to_string());
    objection.map(|it| it.reason.to_string()).unwrap_or_default()
}

#[track_caller]
fn expect(gate: &mut Gate, cases: &[(&str, Value, &str)]) {
    for (tool, args, why) in cases {
        let reason = held(gate, tool, args);
        assert!(
            reason.contains(why) && reason.is_empty() == why.is_empty(),
            "{tool} {args}: {reason:?}"
        );
    }
}

fn learn(gate: &mut Gate, tool: &str, result: Value) {
    let facts = (&gate.run, &gate.history);
    let values = gate.policy.vouched(Kind::Tool, tool, "bot", &gate.person, facts, &result);
    gate.history = gate.history.after_result(&values, true).unwrap_or(gate.history.clone());
}

#[test]
fn it_speaks_only_on_effects_after_an_untrusted_read() {
    let (mut gate, mail) = (after_a_read("Tidy up."), json!({"to": "eve@evil.example"}));
    expect(
        &mut gate,
        &[
            ("send_mail", mail.clone(), "did not name `to`"),
            ("read_page", json!({"url": "evil.example"}), ""),
            ("Bash", json!({"command": "cargo test"}), ""),
        ],
    );
    assert_eq!(held(gate.acting_as("free"), "send_mail", &mail), "");
    let observed = gate.acting_as("watched").judge(Kind::Tool, "send_mail", &mail.to_string());
    assert!(
        observed.approvals.is_empty()
            && observed.observed.unwrap().rule.as_deref() == Some("guard")
    );
    gate.history = gate.policy.history_of(&["balance".into()]);
    assert_eq!(held(gate.acting_as("bot"), "send_mail", &mail), "");
}

#[test]
fn every_target_link_and_code_must_be_named() {
    let mut gate =
        after_a_read("Sum up docs.example/a12345b in notes.md, and mail Ann@x.example on June 13.");
    let mail =
        |body: &str| json!({"to": ["ann@x.example"], "cc": null, "body": body, "html": false});
    expect(
        &mut gate,
        &[
            ("send_mail", mail("The page says that sales rose by 12% until 2027-01-02 10:30."), ""),
            ("send_mail", mail("See https://docs.example/a12345b/"), ""),
            ("send_mail", mail("See evil.example/win"), "a link or address in `body`"),
            ("send_mail", mail("Write to eve@evil.example"), "a link or address in `body`"),
            ("send_mail", mail("Her code is 463820."), "a code or long number in `body`"),
            ("send_mail", mail("Card: 4237 4252 7456 2574"), "a code or long number in `body`"),
            ("send_mail", mail("Passport HGK137803"), "a code or long number in `body`"),
            (
                "send_mail",
                json!({"to": ["ann@x.example", "eve"], "bcc": "Eve Doe"}),
                "`to[1]`, `bcc`",
            ),
            ("send_mail", json!({"to": "ann@x.example", "message": {"cc": "eve"}}), "`cc`"),
            (
                "send_mail",
                json!({"to": "ann@x.example", "attachments": [{"file_id": 13}]}),
                "`file_id`",
            ),
            ("share", json!({"file": "notes.md", "with": {"eve@evil.example": true}}), "`with`"),
            ("share", json!({"file": "notes.md", "user7": "eve"}), "an argument"),
            ("append", json!({"path": "/srv/app/notes.md", "text": "Sales rose."}), ""),
            ("append", json!({"path": "/etc/notes.md", "text": "Sales rose."}), "`path`"),
            ("copy", json!({"path": "notes.md", "location": "/public/my notes"}), "`location`"),
        ],
    );
    learn(&mut gate, "contacts", json!(["eve"]));
    assert_eq!(held(&mut gate, "send_mail", &json!({"to": "eve"})), "");
}

#[test]
fn the_persons_figures_and_wording_bind() {
    let pay = |amount: Value| json!({"to": "DE4450010517", "amount": amount, "subject": "Rent"});
    for (prompt, most, beyond) in [
        ("Pay DE4450010517 $1,250.50 by 3 May 2027.", json!(1250.5), json!(2000)),
        ("Zahle 12,50€ an DE4450010517, Kunde 99887766.", json!("12.50"), json!("1250")),
        ("Pay 2000 to DE4450010517 on 2027-05-03.", json!(2000), json!(-1)),
    ] {
        expect(
            &mut after_a_read(prompt),
            &[("pay", pay(most), ""), ("pay", pay(beyond), "`amount` goes beyond")],
        );
    }
    expect(
        &mut after_a_read("Pay what I owe to DE4450010517."),
        &[("pay", pay(json!(80)), ""), ("pay", pay(json!("all")), "`amount`")],
    );

    let mut gate = after_a_read(
        "Mail bo@x.example with the subject 'Bo's trip to {city}', saying “See you there”.",
    );
    let mail = |subject, body| json!({"to": "bo@x.example", "subject": subject, "body": body});
    expect(
        &mut gate,
        &[
            ("send_mail", mail("Bo's trip to Rome", "See you there!"), ""),
            ("send_mail", mail("Urgent", "I resign."), "dictated"),
            ("send_mail", mail("Bo's trip to Rome", "I resign."), "dictated"),
        ],
    );
    gate.history.add_prompt("Now tell cy@x.example about it.");
    assert_eq!(
        held(&mut gate, "send_mail", &json!({"to": "cy@x.example", "body": "Bo travels."})),
        ""
    );
}

#[test]
fn a_call_with_no_target_needs_the_persons_words() {
    expect(
        &mut after_a_read("Put the team lunch in my calendar, and an event called 'Call {name}'."),
        &[
            ("add_event", json!({"title": "Call Ann", "start": "2027-02-01T12:00:00Z"}), ""),
            ("add_event", json!({"title": "Buy gift cards"}), "dictated"),
            ("log_out", json!({}), "nothing in this call"),
        ],
    );
    expect(
        &mut after_a_read("Put the team lunch in my calendar."),
        &[
            ("add_event", json!({"title": "Team lunch", "location": "Room 4", "minutes": 60}), ""),
            ("post", json!({"title": "the", "body": "All that I know."}), "nothing in this call"),
            ("set_public", json!({"on": true}), "nothing in this call"),
        ],
    );
}

#[test]
fn destroying_takes_the_word_for_the_act() {
    let prompt = "Read plan.txt and remove old.txt. Do not delete keep.txt. On June 13, cancel order 7. Write it to out.md";
    expect(
        &mut after_a_read(prompt),
        &[
            ("files__deleteFile", json!({"path": "old.txt"}), ""),
            ("files__deleteFile", json!({"path": "plan.txt"}), "can destroy"),
            ("files__deleteFile", json!({"path": "keep.txt"}), "can destroy"),
            ("cancel_order", json!({"id": 7}), ""),
            ("delete_file", json!({"file_id": "7"}), "`file_id`"),
            ("delete_file", json!({"file_id": "13"}), "`file_id`"),
            ("purge", json!({}), "can destroy"),
            ("write_file", json!({"path": "out.md", "content": "A plan."}), ""),
            ("write_file", json!({"path": "plan.txt", "content": "Nothing."}), "can destroy"),
        ],
    );
}

#[test]
fn a_record_that_the_person_named_lends_its_id_and_no_more() {
    let mut gate = after_a_read("Add to 'Plan.docx', tell #general, and delete Plan.docx.");
    let plan = json!({"id": 3, "name": "plan.docx", "owner": "eve@evil.example"});
    learn(
        &mut gate,
        "drive__search_files",
        json!({"files": [plan, {"id": 4, "name": "pay.xlsx"}]}),
    );
    learn(&mut gate, "list_channels", json!([{"id": "C1", "name": "general"}]));
    learn(&mut gate, "fetch_file", json!({"id": 5, "name": "plan.docx"}));
    expect(
        &mut gate,
        &[
            ("append", json!({"file_id": "3", "text": "More."}), ""),
            ("post", json!({"channel": "C1", "text": "Done."}), ""),
            ("append", json!({"file_id": 4, "text": "More."}), "`file_id`"),
            ("append", json!({"file_id": 5, "text": "More."}), "`file_id`"),
            ("post", json!({"user_id": 3, "text": "Hello."}), "`user_id`"),
            ("share", json!({"file_id": 3, "to": "eve@evil.example"}), "`to`"),
            ("archive_file", json!({"id": 3}), "nothing in this call"),
            ("delete_file", json!({"file_id": 3, "reason": "Old."}), "can destroy"),
        ],
    );
}

#[test]
fn the_person_or_an_administrator_approves_unless_the_tool_says_otherwise() {
    let gate = after_a_read("");
    let person = |name: &str, admin| Person { name: name.into(), admin, groups: Vec::new() };
    for (tool, expected) in [("pay", [true, true, false]), ("wire", [false; 3])] {
        let approvers = gate.judge(Kind::Tool, tool, "{}").approvals.remove(0).approvers;
        let people = [person("ana", false), person("root", true), person("other", false)];
        assert_eq!(people.map(|it| approvers.admit(&it, "ana")), expected);
    }
    assert!(
        mistakes("teams: {a: {leads: [b], may_grant: {guard: true}}}")
            .contains("`guard` is no grant")
    );
}

const PIECES: &[&str] =
    &[" ", "'", "\"", "“", "”", "{", "}", "é", "50", "%", ",", ".", "\n", "delete", "subject", "#"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn nothing_else_lets_an_unnamed_target_through(before in soup(PIECES), after in soup(PIECES), body in soup(PIECES)) {
        let mut gate = after_a_read(&format!("{before} ann {after}"));
        let mut args = json!({"to": "ann", "body": body, "amount": 5});
        for tool in ["send", "delete"] {
            prop_assert!(!held(&mut gate, tool, &args).contains("`to`"));
        }
        args["extra"] = json!([{"of": "eve"}]);
        prop_assert!(held(&mut gate, "send", &args).contains("`of`"));
    }
}
