//! One caller against the rest. Connections are in `limits`, and `bench/run floods` has the timings.

use std::process::{Command, Stdio};

use doorward_ledger::Hash;
use serde_json::{Value, json};

use crate::harness::*;
use crate::provider::{Provider, Turn};

#[test]
fn refusals_past_an_allowance_keep_a_digest_and_an_excerpt() {
    let held = "  - {name: look, tools: [lookup_order], action: require_approval}";
    let site = Site::new(&format!("{REFUNDS}{held}"));
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let args = json!({"amount": 4000, "text": "é".repeat(500_000)});
    let last_payload = |run: &Run| run.events().pop().unwrap()["payload"].take();
    let refuse = |client: &Client| {
        let run = client.open("helpdesk");
        assert_eq!(run.verdict("issue_refund", args.clone()), "deny rule_denied");
        last_payload(&run)
    };

    // The allowance starts again on the hour.
    let cut = (0..9).map(|_| refuse(&client)).find(|it| it["args"].is_null()).unwrap();
    let (whole, omitted) = (json!({"args": args}).to_string(), &cut["omitted"]);
    let salt = hex::decode(text(&omitted["salt"])).unwrap();
    assert_eq!(omitted["digest"], json!(Hash::of(&[&salt, whole.as_bytes()])));
    assert_eq!(omitted["bytes"], whole.len());
    assert!(whole.starts_with(&text(&cut["excerpt"])) && text(&cut["excerpt"]).len() > 500);

    let run = client.open("helpdesk");
    run.check("issue_refund", json!({"amount": 4000}));
    assert_eq!(last_payload(&run)["args"]["amount"], 4000);
    assert_eq!(run.check("lookup_order", args.clone())["verdict"], "hold");
    assert!(last_payload(&run)["args"] == args, "approvers are shown all of it");
    let other = server.client(&site.key("other@example.com", "--agent helpdesk"));
    assert!(refuse(&other)["args"] == args);

    let replay = site.run("policy replay doorward.yaml --json").json();
    assert_eq!(replay["unknowns"][0]["cause"], "omitted", "{replay}");
    site.run("audit verify").success();
}

#[test]
fn a_request_that_waits_for_its_provider_is_charged_only_for_its_bytes() {
    let provider = Provider::start();
    let site = Site::new(&format!(
        "{{roles: {{r: {{models: [m]}}}}, agents: {{a: {{role: r}}}}, models: {{m: {{api: openai, url: '{}/v1'}}}}}}",
        provider.url
    ));
    let (server, client) = site.serve_agents(&["a"]);
    provider.plays([0, 1].map(|_| Turn::raw(|wire| wire.hold())));
    // Parsed, each is more than a caller's share, so they are worked on one at a time.
    let dense = format!(r#"{{"model":"m","messages":[],"x":[{}0]}}"#, "0,".repeat(1_200_000));
    std::thread::scope(|threads| {
        for waiting in 1..=2 {
            let request = client.request(reqwest::Method::POST, "/v1/chat/completions");
            threads.spawn(|| request.body(dense.clone()).send());
            eventually("the request", || (provider.seen().len() == waiting).then_some(()));
        }
        provider.plays([Turn::say("served")]);
        let long =
            json!({"model": "m", "messages": [{"role": "user", "content": "x".repeat(200_000)}]});
        client.post("/v1/chat/completions", long).expect(200);
        server.signal("KILL");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn one_run_does_not_take_every_command() {
    let site = Site::new("{roles: {r: {exec: [[sleep, '...']]}}, agents: {a: {role: r}}}");
    let (server, client) = site.serve_agents(&["a"]);
    let admin = server.client(&site.key("admin@example.com", "--admin"));
    let sleep = |run: &Run, time| run.client.post("/v1/exec", json!({"command": ["sleep", time]}));
    let (flooder, other) = (client.open("a"), client.open("a"));
    let started = || flooder.events().iter().filter(|it| it["verdict"] == "allow").count();
    std::thread::scope(|threads| {
        threads.spawn(|| in_parallel(140, |_| sleep(&flooder, "50")));
        eventually("the flood", || (started() >= 96).then_some(()));
        let (answer, running) = (sleep(&other, "0"), started());
        admin.post("/v1/suspend", json!({"agent": "a"})).expect(200);
        assert_eq!((answer.status, running), (200, 96));
    });
}

#[test]
fn a_flood_leaves_disk_for_others_and_people_can_act_on_a_full_one() {
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success())
    {
        return eprintln!("skipped: this user cannot make a mount namespace");
    }
    let site = Site::on(None, REFUNDS);
    let [flooder, other] = ["a", "b"].map(|user| site.key(user, "--agent helpdesk"));
    let admin = site.key("admin", "--admin");
    let script = "mkdir disk && mount -t tmpfs -o size=24m tmpfs disk &&
        cp -a data disk/ && touch ready && exec cat";
    let mut holder = Command::new("unshare");
    holder.args(["-rm", "sh", "-c", script]).current_dir(site.path("")).stdin(Stdio::piped());
    let mut holder = holder.spawn().unwrap();
    eventually("the disk", || site.path("ready").exists().then_some(()));
    let on_disk = |line: &str| {
        let mut command = Command::new("nsenter");
        command.args(["-U", "-m", "-w", "--preserve-credentials", "-t", &holder.id().to_string()]);
        command.arg(env!("CARGO_BIN_EXE_doorward")).args(line.split(' '));
        command.args(["--data", "disk/data"]);
        command
    };
    let serve = || Server::start(&mut on_disk("serve --listen 127.0.0.1:0"));
    let fill = |name: &str| {
        let filler = format!("/proc/{}/cwd/disk/{name}", holder.id());
        assert!(std::fs::write(filler, vec![1; 24 << 20]).is_err());
    };
    let large = json!({"tool": "lookup_order", "args": {"text": "x".repeat(200_000)}});
    let check = |run: &Run| run.client.post(&run.path("check"), &large).status;

    let server = serve();
    let [flood, calm] = [&flooder, &other].map(|key| server.client(key).open("helpdesk"));
    assert!((0..120).any(|_| check(&flood) == 503));
    assert_eq!(check(&calm), 200);

    server.signal("KILL");
    drop(server);
    fill("filler");
    let server = serve();
    let client = server.client(&admin);
    assert_eq!(check(&calm.on(&server)), 503);
    client.post("/v1/suspend", json!({"agent": "helpdesk"})).expect(200);
    let erased = client.post("/v1/audit/erase", json!({"of": {"person": "a"}})).expect(200);
    assert!(erased["erased"].as_u64() > Some(5), "{erased}");
    let keys: Value = site.run("key list --json").json();
    Output::of(&mut on_disk(&format!("key revoke {}", text(&keys["keys"][0]["id"]))), "").success();
    drop(holder.stdin.take());
    holder.wait().unwrap();
}
