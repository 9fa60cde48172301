//! A request as a call: its verdict, its credential and its record.

use std::io::{Cursor, Read};

use super::*;
use crate::tool_door::support::{Mcp, code};

const PAYMENTS: &str = "
hosts:
  api.example: {URL, BEARER}
  docs.example: {URL}
roles:
  bot: {http: ['* api.example/*', 'GET docs.example/guide/*', 'GET docs.example/echo']}
agents: {bot: {role: bot}}
";

fn refund(client: &Client, form: &str) -> RequestBuilder {
    let request = request(client, "POST api.example/v1/refunds");
    request.header("content-type", "application/x-www-form-urlencoded").body(form.to_owned())
}

#[test]
fn the_hosts_credential_replaces_the_agents_and_no_key_leaves() {
    let world = World::new(PAYMENTS);
    let (server, bot) = world.serve();
    let own =
        |it: RequestBuilder| it.header("x-api-key", "another-account").header("x-custom", "kept");
    let echo = Answer::to(own(request(&bot, "GET api.example/echo?to=ana@example.com&q=%7e+b")))
        .expect(200);
    assert_eq!(echo["headers"]["authorization"], "Bearer [REDACTED]");
    let in_header =
        http().get(format!("{}/http/docs.example/echo", bot.url)).header("private-token", &bot.key);
    Answer::to(own(in_header)).expect(200);

    let [api, docs] = &world.seen()[..] else { panic!("{:?}", world.seen()) };
    assert_eq!(api["headers"]["authorization"], format!("Bearer {SECRET}"));
    assert_eq!(
        (&api["url"], &api["headers"]["x-custom"]),
        (&json!("/echo?to=ana@example.com&q=%7e+b"), &json!("kept"))
    );
    assert!(
        api["headers"]["x-api-key"].is_null() && docs["headers"]["x-api-key"] == "another-account"
    );
    assert!(
        !docs.to_string().contains(SECRET) && !json!([api, docs]).to_string().contains(&bot.key)
    );

    let (call, result) = (&world.events("call")[0], &world.events("result")[0]);
    assert_eq!(
        (&call["kind"], &call["name"], &call["via"]),
        (&json!("http"), &json!("GET api.example"), &json!("door"))
    );
    assert_eq!(call["payload"]["args"]["query"], json!({"to": "ana@example.com", "q": "~ b"}));
    assert_eq!(
        (&result["detail"]["status"], &result["detail"]["masked"]),
        (&json!(200), &json!(true))
    );
    assert!(!world.site.stores(SECRET) && !server.log().contains(SECRET));
    assert_eq!(Answer::to(http().get(format!("{}/http/api.example/echo", bot.url))).status, 401);
}

#[test]
fn a_refusal_names_the_grant_and_keeps_the_path_out_of_what_cannot_be_erased() {
    let world = World::new(PAYMENTS);
    let (_server, bot) = world.serve();
    let refused = Answer::to(request(&bot, "POST docs.example/people/ana")).expect(403);
    assert_eq!(
        (&refused["code"], &refused["verdict"]),
        (&json!("http_not_granted"), &json!("deny"))
    );
    assert_eq!(refused["grant"], "POST docs.example/people/ana");
    let mut call = world.events("call").remove(0);
    assert_eq!(call["payload"].take()["args"]["path"], "/people/ana");
    assert!(!call.to_string().contains("people"));

    for (request, code) in [
        (request(&bot, "TRACE api.example/echo"), "http_not_granted"),
        (request(&bot, "GET docs.example/guide/..%2fadmin"), "http_not_granted"),
        (request(&bot, "GET docs.example:8443/guide/"), "http_not_granted"),
        (
            request(&bot, "POST api.example/x").header("x-http-method-override", "DELETE"),
            "ambiguous_request",
        ),
        (request(&bot, "POST api.example/x?_method=DELETE"), "ambiguous_request"),
    ] {
        assert_eq!(outcome(request), code);
    }
    assert!(world.seen().is_empty());
}

#[test]
fn a_host_whose_certificate_is_not_trusted_gets_no_credential_and_uses_no_limit() {
    let once = "rules: [{name: once, http: ['* api.example/*'], limit: {max: 1, per: day}}]";
    let (world, other) = (World::new(&format!("{PAYMENTS}{once}")), World::new(""));
    let key = world.site.key(REQUESTER, "--agent bot");
    let mut command = world.command("serve --listen 127.0.0.1:0");
    let server = Server::start(command.env("SSL_CERT_FILE", other.outside.path("cert.pem")));
    let outcomes = ["GET api.example/echo"; 2].map(|it| outcome(request(&server.client(&key), it)));
    assert_eq!(outcomes, ["host_unreachable"; 2]);
    assert!(world.seen().is_empty());
}

#[test]
fn an_approval_covers_one_request_and_a_repeat_gets_its_answer() {
    let rules = "rules:
  - {name: big, http: ['POST api.example/v1/refunds'], when: args.body.amount > 100, action: require_approval}
  - {name: daily, http: ['POST api.example/v1/refunds'], limit: {sum: args.body.amount, max: 5100, per: day}}";
    let world = World::new(&format!("{PAYMENTS}{rules}"));
    let (server, bot) = world.serve();
    let keyed = || refund(&bot, "amount=5000").header("idempotency-key", "refund-1");
    let held = Answer::to(keyed()).expect(403);
    server
        .client(&world.site.key("approver@example.com", "--admin"))
        .decide(&held, "approve")
        .expect(200);
    assert_eq!(outcome(refund(&bot, "amount=5001")), "high_risk_requires_gate");
    let made = Answer::to(keyed()).expect(200);
    assert_eq!((&made["id"], &made), (&json!("re_1"), &Answer::to(keyed()).expect(200)));
    assert_eq!(world.seen().len(), 1);
    assert_eq!(outcome(refund(&bot, "amount=100")), "allow");
    assert_eq!(outcome(refund(&bot, "amount=1")), "limit_quota");
}

#[test]
fn a_large_body_streams_unless_a_rule_needs_it() {
    let rules = "rules:
  - {name: big, http: ['POST api.example/v1/*'], when: 'has(args.body) && args.body.amount > 100', action: deny}
  - {name: ask, http: ['PUT api.example/releases/*'], action: require_approval}";
    let world = World::new(&format!("{PAYMENTS}{rules}"));
    let (_server, bot) = world.serve();
    let padded = json!({"padding": "x".repeat(3 << 20), "amount": 5000}).to_string();
    let send = |line| {
        let chunked = reqwest::blocking::Body::new(Cursor::new(padded.clone()));
        outcome(request(&bot, line).header("content-type", "application/json").body(chunked))
    };
    assert_eq!(send("POST api.example/v1/refunds"), "rule_error");
    assert_eq!(send("PUT api.example/releases/1"), "approval_too_large");
    assert_eq!(send("PUT api.example/files/1"), "allow");
    let digest = hex::encode(doorward_ledger::Hash::of(&[padded.as_bytes()]).0);
    assert_eq!(world.seen().iter().map(|it| &it["sha256"]).collect::<Vec<_>>(), [&json!(digest)]);
}

#[test]
fn the_door_files_a_mandates_receipt_and_a_host_makes_a_run_untrusted() {
    let rules = "
contracts:
  REFUND-v1:
    criteria: {type: object, required: [amount], properties: {amount: {type: number}}}
    evidence: {type: object, required: [id], properties: {id: {type: string}, amount: {type: number}}}
    examples: {criteria: {amount: 1}, evidence: {id: re_0, amount: 1}}
    checks: [{evidence: amount, equal: amount}]
rules:
  - {name: commit, http: ['POST api.example/v1/refunds'], action: require_mandate, contract: REFUND-v1,
     bind: {amount: args.body.amount}, evidence: {id: result.body.id, amount: args.body.amount}}
  - {name: wary, http: ['PUT api.example/*'], when: run.untrusted, action: deny}";
    let world = World::new(&format!(
        "{}{rules}",
        PAYMENTS.replace("BEARER", "BEARER, returns: {trusted: true}")
    ));
    let (_server, bot) = world.serve();
    let refused = Answer::to(refund(&bot, "amount=40")).expect(403);
    assert!(text(&refused["message"]).contains("Doorward-Mandate"));
    let commitment =
        json!({"contractType": refused["contractType"], "criteria": refused["criteria"]});
    let id = text(&bot.post("/v1/mandates", commitment).expect(201)["id"]);
    assert_eq!(
        outcome(refund(&bot, "amount=41").header("doorward-mandate", &id)),
        "mandate_mismatch"
    );
    assert_eq!(outcome(refund(&bot, "amount=40").header("doorward-mandate", &id)), "allow");
    assert_eq!(bot.get(&format!("/v1/mandates/{id}")).expect(200)["status"], "FULFILLED");

    let steps = ["PUT api.example/x", "GET docs.example/guide/", "PUT api.example/x"];
    assert_eq!(steps.map(|line| outcome(request(&bot, line))), ["allow", "allow", "rule_denied"]);
}

#[test]
fn a_policy_that_is_sent_over_http_leads_no_host_to_a_new_address() {
    let world = World::new(PAYMENTS);
    let (server, _) = world.serve();
    let admin = server.client(&world.site.key("admin@example.com", "--admin"));
    world.site.write("new.yaml", world.site.read("doorward.yaml").replace("https:", "http:"));
    let refused = world.site.remote(&admin, "policy apply new.yaml");
    assert!(refused.status != 0 && refused.stderr.contains("leads a host to"), "{refused:?}");
}

#[test]
fn a_suspension_ends_a_stream() {
    let world = World::new(PAYMENTS);
    let (server, bot) = world.serve();
    let mut events = request(&bot, "GET api.example/events").send().unwrap();
    events.read_exact(&mut [0; 9]).unwrap();
    server
        .client(&world.site.key("admin@example.com", "--admin"))
        .post("/v1/suspend", json!({"agent": "bot"}))
        .expect(200);
    assert!(events.read_to_end(&mut Vec::new()).is_err());
    assert_eq!(world.events("result")[0]["detail"]["endedBy"], "suspended");
}

#[test]
fn the_record_is_replayed_and_gives_a_suggestion() {
    let world = World::new(PAYMENTS);
    let (server, bot) = world.serve();
    assert_eq!(outcome(refund(&bot, "amount=500")), "allow");
    assert_eq!(outcome(request(&bot, "GET api.example/v1/charges/ch_123")), "allow");
    server.stop();
    let suggested = world.site.run("policy suggest").success();
    assert!(
        suggested.contains("POST api.example/v1/refunds")
            && suggested.contains("GET api.example/v1/charges/*"),
        "{suggested}"
    );
    world.site.write("suggested.yaml", &suggested);
    world.site.run("policy replay suggested.yaml").success();
    let rule = "\nrules: [{name: big, http: ['POST api.example/*'], when: args.body.amount > 100, action: deny}]";
    world.site.write("draft.yaml", world.site.read("doorward.yaml") + rule);
    assert!(world.site.run("policy replay draft.yaml").stdout.contains("big"));
    let mut check = world.site.command("check --policy draft.yaml --agent bot --http");
    Output::of(check.args(["POST api.example/v1/refunds", r#"{"body": {"amount": 101}}"#]), "")
        .says(1, "big");
}

#[test]
fn the_tool_makes_the_same_call_and_masks_for_a_model() {
    let world = World::new(&format!("{PAYMENTS}redact: [codename-falcon]"));
    let (_server, bot) = world.serve();
    let mcp = Mcp::stateless(&bot, json!({}));
    assert_eq!(mcp.list("tools", "name"), ["http"]);
    let sent =
        json!({"method": "post", "url": "https://api.example/v1/refunds", "body": {"amount": 5}});
    assert_eq!(
        mcp.call("http", sent)["result"]["structuredContent"]["body"]["sent"],
        r#"{"amount":5}"#
    );
    let notes = mcp.call("http", json!({"host": "api.example", "path": "/notes"})).to_string();
    assert!(notes.contains("[REDACTED") && !notes.contains("falcon") && !notes.contains("ghp_"));
    assert_eq!(
        code(&mcp.call("http", json!({"url": "https://other.example/"}))),
        "http_not_granted"
    );
    assert_eq!(world.events("call")[0]["payload"]["args"]["body"], json!({"amount": 5}));
}

#[test]
fn a_request_to_aws_is_signed_as_its_own_library_would() {
    let aws = "access_key_id: AKIDMADEUP, secret_access_key: {env: SECRET}, region: eu-west-1";
    let world = World::new(&format!(
        "hosts:\n  s3.example: {{URL, auth: {{aws: {{{aws}, service: s3}}}}}}\n  \
         sqs.example: {{URL, auth: {{aws: {{{aws}, service: sqs}}}}}}\n\
         roles: {{bot: {{http: ['* s3.example/*', '* sqs.example/*']}}}}\nagents: {{bot: {{role: bot}}}}"
    ));
    let (_server, bot) = world.serve();
    for host in ["s3", "sqs"] {
        let put = request(&bot, &format!("PUT {host}.example/a%20b/c%3Ad?z=1&list=&a=x%2Fy"));
        assert_eq!(outcome(put.header("x-amz-meta-note", "two  words").body("text")), "allow");
    }
    let mut verify = Command::new(tool("http/bin/python"));
    verify.arg(repository("tests/clients/http_agent.py")).args(["aws", SECRET]).env_clear();
    assert_eq!(
        Output::of(&mut verify, &world.outside.read("seen.jsonl")).success(),
        "True\nTrue\n"
    );
}
