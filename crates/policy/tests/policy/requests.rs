//! HTTP requests: what rules see of them, and how grants and rules read their lists.

use std::io::Write;

use doorward_policy::Kind;
use doorward_policy::http::{HttpBody, HttpRequest};
use doorward_value::{Value, json};
use proptest::prelude::*;

use crate::support::{Gate, mistakes};

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const PUSH: &str = "application/x-git-receive-pack-request";

fn request<'a>(line: &'a str, content_type: &'a str, body: &'a [u8]) -> HttpRequest<'a> {
    let (method, place) = line.split_once(' ').unwrap();
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let (host, path) = place.split_at(place.find('/').unwrap());
    let body = HttpBody::Whole(body);
    HttpRequest {
        method,
        host,
        path,
        query,
        is_plain: false,
        content_type,
        content_encoding: "",
        body,
    }
}

fn args(line: &str, content_type: &str, body: &str) -> Value {
    request(line, content_type, body.as_bytes()).arguments().into()
}

fn gate(grants: &str, rules: &str) -> Gate {
    Gate::new(&format!(
        "roles: {{bot: {{http: [{grants}]}}}}\nagents: {{bot: {{role: bot}}}}\nrules: [{rules}]"
    ))
}

fn code(gate: &mut Gate, request: HttpRequest) -> String {
    gate.code(Kind::Http, &request.name(), &Value::from(request.arguments()).to_string())
}

#[test]
fn a_grant_has_to_admit_every_reading_of_a_path() {
    let mut gate = gate("'GET docs.example/public/*', 'POST *.pay.example/v1/refunds', '@npm'", "");
    for line in [
        "GET docs.example/public/a%20b",
        "HEAD docs.example/%70ublic/",
        "POST eu.pay.example/v1/refunds",
        "GET registry.npmjs.org/@scope%2fname",
    ] {
        assert_eq!(code(&mut gate, request(line, "", b"")), "allow", "{line}");
    }
    for line in [
        "GET docs.example/public/../private",
        "GET docs.example/public/%2e%2E/private",
        "GET docs.example/public/..;/private",
        "GET docs.example/public/..%2fprivate",
        "GET docs.example/public/%252e%252e/private",
        "GET docs.example/public/..%5cprivate",
        "GET docs.example/public/%c0%ae%c0%ae/private",
        "GET docs.example/public/a%00",
        "GET docs.example/public%2fa",
        "GET docs.example/Public/a",
        "GET docs.example:8443/public/a",
        "GET docs.example.evil.example/public/a",
        "POST evil.example/x.pay.example/v1/refunds",
        "PUT registry.npmjs.org/name",
    ] {
        assert_eq!(code(&mut gate, request(line, "", b"")), "http_not_granted", "{line}");
    }
}

#[test]
fn a_rule_covers_any_reading_of_a_path() {
    let rule = "{name: no, http: ['POST pay.example/v1/refunds', 'GET pay.example/admin/*'], action: deny}";
    let mut gate = gate("'* pay.example/*', '* pay.example:8443/*'", rule);
    let posts = [
        "/v1/refunds/",
        "//v1//refunds",
        "/V1/Refunds",
        "/v1%2F%72efunds",
        "/v1;a/refunds;b",
        ":8443/v1/refunds",
    ];
    let lines = posts.map(|it| format!("POST pay.example{it}"));
    for line in lines
        .iter()
        .map(String::as_str)
        .chain(["GET pay.example/admin", "HEAD pay.example/admin/a"])
    {
        assert_eq!(code(&mut gate, request(line, "", b"")), "rule_denied", "{line}");
    }
    assert_eq!(code(&mut gate, request("GET pay.example/administer", "", b"")), "allow");
}

#[test]
fn a_form_reads_like_json() {
    let form = "amount=5000&zip=007&note=a+b%26&metadata[order]=A&expand[]=x&tag=1&tag=2";
    let body = json!({"amount": 5000, "zip": "007", "note": "a b&", "metadata": {"order": "A"}, "expand": ["x"], "tag": [1, 2]});
    let whole =
        json!({"method": "POST", "host": "a", "path": "/b", "query": {"dry": "yes"}, "body": body});
    assert_eq!(args("POST a/b?dry=yes", FORM, form), whole);
}

#[test]
fn what_a_rule_needs_and_cannot_read_is_refused() {
    let when = r#"'args.path == "/pay" && has(args.body) && has(args.body.amount) && args.body.amount > 100'"#;
    let mut gate =
        gate("'* a/*'", &format!("{{name: big, http: ['* a/*'], when: {when}, action: deny}}"));
    for (kind, body, expected) in [
        (JSON, r#"{"amount": 5}"#, "allow"),
        ("", "", "allow"),
        ("text/plain", r#"{"amount": 500}"#, "rule_denied"),
        (FORM, r#"{"amount": 500}"#, "rule_denied"),
        (FORM, "%61mount=500", "rule_denied"),
        (FORM, "amount=5&amount=500", "rule_error"),
        (FORM, "amount=5e2", "rule_error"),
        (FORM, "a=1;amount=500", "rule_error"),
        (FORM, r#"{"a": "&amount=500&"}"#, "rule_error"),
        (JSON, r#"{"amount": 5, "amount": 500}"#, "rule_error"),
        (JSON, r#"{"amount": 5, "Amount": 500}"#, "rule_error"),
        (JSON, r#"{"amount": 500} x"#, "rule_error"),
        ("application/json; charset=utf-7", r#"{"amount": 5}"#, "rule_error"),
        ("multipart/form-data; boundary=x", "--x", "rule_error"),
    ] {
        assert_eq!(
            code(&mut gate, request("POST a/pay", kind, body.as_bytes())),
            expected,
            "{body}"
        );
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(br#"{"amount": 500}"#).unwrap();
    let packed = packed.finish().unwrap();
    let packed = HttpRequest { content_encoding: "gzip", ..request("POST a/pay", JSON, &packed) };
    assert_eq!(code(&mut gate, packed), "rule_denied");
    for body in [HttpBody::Start(b"{}"), HttpBody::WebSocket] {
        assert_eq!(
            code(&mut gate, HttpRequest { body, ..request("GET a/pay", JSON, b"") }),
            "rule_error"
        );
        assert_eq!(
            code(&mut gate, HttpRequest { body, ..request("GET a/other", JSON, b"") }),
            "allow"
        );
    }

    let mut gate =
        self::gate("'* a/*'", "{name: no, http: ['* a/*'], matches: falcon, action: deny}");
    let codes = [&b"hello"[..], b"a falcon", b"\xff"]
        .map(|it| code(&mut gate, request("PUT a/b", "text/plain", it)));
    assert_eq!(codes, ["allow", "rule_denied", "rule_error"]);
}

#[test]
fn graphql_is_read_through_aliases_fragments_and_batches() {
    let both = "query A { viewer { id } } mutation B { ...F } fragment F on M { safe: drop ... on M { add } ...F }";
    let mut gate = gate("'@github-read'", "");
    for (body, expected) in [
        (
            json!({"query": "# mutation\n{ viewer { id } }"}),
            json!({"type": "query", "fields": ["viewer"]}),
        ),
        (
            json!({"query": both, "operationName": "A"}),
            json!({"type": "query", "fields": ["viewer"]}),
        ),
        (
            json!({"query": both, "operationName": "B"}),
            json!({"type": "mutation", "fields": ["drop", "add"]}),
        ),
        (
            json!([{"query": "{ a }"}, {"query": "mutation { b }"}]),
            json!({"type": "mutation", "fields": ["a", "b"]}),
        ),
        (json!([{"query": "{ a }"}, {"id": 7}]), Value::Null),
        (json!({"extensions": {"persistedQuery": {"sha256Hash": "00"}}}), Value::Null),
        (json!({"query": "{ a }", "documentId": "7"}), Value::Null),
        (json!({"query": "{".repeat(5000)}), Value::Null),
    ] {
        let (line, body) = ("POST api.github.com/graphql", body.to_string());
        let read = args(line, JSON, &body);
        assert_eq!(
            (&read["graphql"], read["unread"].is_null()),
            (&expected, !expected.is_null()),
            "{body}"
        );
        let verdict = code(&mut gate, request(line, JSON, body.as_bytes()));
        assert_eq!(verdict == "allow", expected["type"] == "query");
    }
    assert_eq!(args("GET a/api?query=mutation%7Bb%7D", "", "")["graphql"]["type"], "mutation");
    let chosen_twice = json!({"query": both, "operationName": "A"}).to_string();
    assert_eq!(
        args("POST a/graphql?operationName=B", JSON, &chosen_twice)["graphql"]["type"],
        "mutation"
    );
    assert!(args("POST a/search", JSON, r#"{"query": "shoes"}"#)["unread"].is_null());
}

#[test]
fn a_push_is_read_to_its_last_ref() {
    let (old, new) = ("a".repeat(40), "0".repeat(40));
    let packet = |line: &str| format!("{:04x}{line}", line.len() + 4);
    let [first, second] = ["agent/a\0 push-options", "main\n"]
        .map(|it| packet(&format!("{old} {new} refs/heads/{it}")));
    let push = |body: String| args("POST a/r.git/git-receive-pack", PUSH, &body);
    let git = push(format!(
        "{}{first}{second}0000{}0000PACK",
        packet(&format!("shallow {old}")),
        packet("ci.skip")
    ))["git"]
        .take();
    assert_eq!(git["updates"][1], json!({"ref": "refs/heads/main", "old": old, "new": new}));
    assert_eq!(git["options"], json!(["ci.skip"]));
    assert_eq!(push("0000".into())["git"], json!({"service": "git-receive-pack", "updates": []}));
    for body in [format!("{first}{second}"), packet("push-cert\0") + "0000", "0001".into()] {
        assert!(push(body)["unread"].as_array().unwrap().contains(&json!("git")));
    }
}

#[test]
fn mistakes_and_findings_say_what_to_write() {
    for (policy, said) in [
        ("roles: {a: {http: ['@nmp']}}", "`@npm`"),
        ("roles: {a: {http: ['docs.example/*']}}", "has no method"),
        ("roles: {a: {http: ['GET https://docs.example/*']}}", "takes no `https://`"),
        ("roles: {a: {http: ['GET docs.example/a?b=1']}}", "args.query"),
        ("hosts: {API.example: {}}", "`api.example`"),
        (
            "hosts: {a.example: {auth: {basic: {username: a, password: b}}}}",
            "may not stand in the policy",
        ),
        ("sandbox: {http: ['@npm']}", "granted by its role"),
    ] {
        assert!(mistakes(policy).contains(said), "{}", mistakes(policy));
    }
    let rules = "{name: a, http: ['POST pay.exmple/*'], action: deny},
      {name: b, http: ['POST pay.example/*'], when: args.amount > 1, action: deny},
      {name: c, http: ['* pay.example/admin/*'], action: deny},
      {name: d, http: ['POST pay.example/admin/keys'], action: require_approval}";
    let findings = gate("'POST pay.example/*'", rules).policy.lint();
    let checks: Vec<_> = findings.iter().map(|it| json!(it.check)).collect();
    assert_eq!(checks, ["never_fires", "unknown_field", "shadowed"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(18), ..ProptestConfig::default() })]

    #[test]
    fn a_body_is_either_among_the_arguments_or_said_to_be_unread(
        path in "/(graphql|git-receive-pack|[a-z%/.;0-9]{0,9})",
        kind in prop::sample::select(&[FORM, JSON, "", "application/graphql"][..]),
        body in r#"(query|0004|[a1=&;%{}\[\]":, é]){1,12}"#,
    ) {
        let read = args(&format!("POST a{path}"), kind, &body);
        let is_unread = read["unread"].as_array().is_some_and(|it| it.contains(&json!("body")));
        prop_assert!(read.get("body").is_some() != is_unread);
    }
}
