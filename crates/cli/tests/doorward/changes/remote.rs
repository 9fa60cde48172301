//! A policy that is sent over HTTP opens no more of the machine than the last local one.

use super::*;

fn with(section: &str) -> Value {
    files(&format!("{REFUNDS}{section}"))
}

fn model(key: &str) -> String {
    format!("models: {{m: {{api: openai, url: 'http://models.invalid', key: {key}}}}}")
}

#[test]
fn every_way_onto_the_machine_is_refused() {
    let site = Site::new(REFUNDS);
    let key = site.key("admin@example.com", "--admin");
    let mut serve = site.command("serve --listen 127.0.0.1:0");
    serve.env("KEY_COPY", site.read("data/signing.key")).env("MODEL_KEY", "held-0451");
    let server = Server::start(serve.envs(site.database.iter().map(|url| ("DATABASE_URL", url))));
    let admin = server.client(&key);
    let mut cases = vec![
        (
            "servers: {s: {command: [cp, data/signing.key, copy], sandbox: {unconfined: true}}}"
                .to_owned(),
            "unconfined",
        ),
        ("exec: {unconfined: true}".into(), "unconfined"),
        ("sandbox: {read: [home]}".into(), "read home"),
        ("exec: {write: [home]}".into(), "write to home"),
        ("exec: {network: true}".into(), "the network"),
        ("servers: {s: {command: [cat], cwd: home}}".into(), "read home"),
        ("servers: {s: {command: [ls, data]}}".into(), "the folder data"),
        ("servers: {s: {command: [cat], inherit: [DOORWARD_DATA]}}".into(), "DOORWARD_DATA"),
        ("exec: {env: {K: {file: data/signing.key}}}".into(), "signing.key"),
        (model("{file: data/signing.key}"), "signing.key"),
        (model("{env: DOORWARD_DATABASE}"), "DOORWARD_DATABASE"),
        (model("{env: KEY_COPY}"), "KEY_COPY"),
    ];
    cases.extend(site.database.iter().map(|_| (model("{env: DATABASE_URL}"), "DATABASE_URL")));
    let workspace = files(&REFUNDS.replace("other: {", "other: {workspace: home, "));
    let bodies = cases.iter().map(|(section, why)| (with(section), *why));
    for (body, why) in bodies.chain([(workspace, "write to home")]) {
        let problem = put(&admin, &body).expect(403);
        assert!(text(&problem["detail"]).contains(why), "{body}: {problem}");
    }
    assert!(!site.path("copy").exists());
    put(&admin, &with(&model("{env: MODEL_KEY}"))).expect(200);
}

#[test]
fn what_the_local_policy_opened_can_be_kept_dropped_and_put_back() {
    let opened =
        format!("exec: {{unconfined: true, read: [notes]}}\n{}", model("{file: model.key}"));
    let site = Site::new(&format!("{REFUNDS}{opened}"));
    site.write("model.key", "held-0451");
    let (_server, admin) = serve_admin(&site);
    put(&admin, &with(FREEZE)).expect(200);
    put(&admin, &with(&format!("{opened}\n# again"))).expect(200);
    let wider = REFUNDS.replace("{tools:", "{exec: [[cat, '...']], tools:");
    put(&admin, &files(&format!("{wider}{opened}"))).expect(403);
}

#[cfg(target_os = "linux")]
#[test]
fn a_new_server_is_not_given_the_files_that_it_names() {
    let site = Site::new(REFUNDS);
    site.write("private", "only-for-the-machine");
    let (server, admin) = serve_admin(&site);
    let script = "cat $0 >&2; echo has-ended >&2; sleep 5";
    put(&admin, &with(&format!("servers: {{s: {{command: [sh, -c, '{script}', private]}}}}")))
        .expect(200);
    eventually("the server's output", || server.log().contains("has-ended").then_some(()));
    assert!(!server.log().contains("only-for-the-machine"));
}

#[test]
fn a_node_does_not_act_under_what_only_another_was_started_to_trust() {
    let site = Site::new(REFUNDS);
    let (strict, admin) = serve_admin(&site);
    let trusting =
        Server::start(&mut site.command("serve --listen 127.0.0.1:0 --trust-remote-policies"));
    let (run, policy) = (admin.open("helpdesk"), format!("{REFUNDS}exec: {{unconfined: true}}"));
    put(&trusting.client(&admin.key), &files(&policy)).expect(200);
    assert_eq!(run.on(&trusting).verdict("lookup_order", json!({})), "allow");
    run.client.post(&run.path("check"), json!({"tool": "lookup_order"})).expect(503);
    assert!(strict.log().contains("--trust-remote-policies"));
    // Variables of its own do not make the policy the node's.
    let mut serve = site.command("serve --listen 127.0.0.1:0");
    Output::of(serve.env("POLICY_TOOL_DENYLIST", "other"), "").says(1, "--trust-remote-policies");

    site.write("doorward.yaml", policy);
    site.run("policy apply").success();
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
}
