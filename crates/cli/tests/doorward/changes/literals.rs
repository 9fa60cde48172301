//! The literals under `redact` stay out of the record.

use doorward_policy::Sources;

use super::*;

const LITERALS: &str = r#"
  - {name: quiet, tools: [issue_refund], action: deny, message: Not for project-nightjar.}
# Project-Nightjar is not announced yet.
redact:
  - project-nightjar
  - "osp\x72ey \u00e9"
  - 'kestrel''s'
  - >-
    two
    merlins
  - {regex: 'harrier|goshawk'}
  - {regex: 'ACME-[0-9]{8}'}
"#;
const WORDS: [&str; 6] = ["nightjar", "osp", "kestrel", "merlins", "goshawk", "buzzard"];

#[track_caller]
fn assert_hidden(text: &str) {
    let text = text.to_lowercase();
    let is_word = |found: &str| WORDS.contains(&found);
    assert!(!text.split(|c: char| !c.is_alphanumeric()).any(is_word), "{text}");
}

#[test]
fn no_reader_of_the_ledger_gets_a_literal_and_the_hash_verifies() {
    let policy = format!("{REFUNDS}{LITERALS}");
    let site = Site::new(&policy);
    let keys = [
        site.key("admin@example.com", "--admin"),
        site.key("auditor@example.com", "--group auditors"),
    ];
    let mut serve = site.command("serve --listen 127.0.0.1:0");
    let server = Server::start(serve.env("POLICY_REDACT_PATTERNS", "buzzard"));
    let [admin, auditor] = keys.map(|key| server.client(&key));
    let run = admin.open("helpdesk");
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
    assert_eq!(run.verdict("issue_refund", json!({"amount": 1})), "deny rule_denied");

    site.run(&format!("audit export {} -o bundle", run.id)).success();
    site.run("audit verify --bundle bundle --key data/log.vkey").says(0, "Intact");
    let bundle = site.read("bundle");
    assert_hidden(&bundle);
    let line: Value =
        bundle.lines().find(|it| it.contains("policy_applied")).unwrap().parse().unwrap();
    let shown: Sources = serde_json::from_str(&text(&line["payload"])).unwrap();
    assert_eq!(run.events()[1]["policy"], shown.hash());
    assert!(
        shown.files[0].text.contains("block_big_refunds") && shown.files[0].text.contains("ACME-")
    );
    assert!(!["nightjar", "kestrel", "buzzard"].iter().any(|word| site.stores(word)));
    for path in ["/v1/policy", "/v1/events", "/v1/policy/suggestion"] {
        assert_hidden(&auditor.get(path).expect(200).to_string());
    }

    // An auditor's copy would mask nothing. An administrator's is the text as it was written.
    put(&admin, &auditor.get("/v1/policy").expect(200)).expect(400);
    let read = admin.get("/v1/policy").expect(200);
    assert_eq!(read["files"][0]["text"], policy);
    assert_eq!(put(&admin, &read).expect(200)["hash"], shown.hash());
    let replay = site.remote(&auditor, "policy replay --json").json();
    assert_eq!([&replay["policy"], &replay["unchanged"]], [&json!(shown.hash()), &json!(2)]);

    // A node that has only the database unseals them.
    std::fs::remove_file(site.path("doorward.yaml")).unwrap();
    let other = site.serve();
    let content = json!({"kind": "text", "content": "osprey é, two merlins, Buzzard"});
    let answer = run.on(&other).client.post(&run.path("inspect"), content).expect(200);
    assert_eq!(answer["content"], "[REDACTED], [REDACTED], [REDACTED]");
    let changed = put(&admin, &files(&policy.replace("kestrel", "Kestrel"))).expect(200);
    assert_ne!(changed["hash"], shown.hash());
}

#[test]
fn the_hash_is_no_help_in_guessing_a_literal() {
    let hash = || {
        let site = Site::new(&format!("{REFUNDS}redact: ['4711']"));
        serve_admin(&site).1.get("/v1/policy").expect(200)["base"].take()
    };
    assert_ne!(hash(), hash());
}
