//! A start never undoes a later change.

use super::*;

#[test]
fn a_restart_with_an_older_file_keeps_a_freeze() {
    let site = Site::new(REFUNDS);
    let (server, admin) = serve_admin(&site);
    let freeze = |server: &Server| {
        put(&server.client(&admin.key), &files(&format!("{REFUNDS}{FREEZE}"))).expect(200);
    };
    let restart = |server: Server, verdict: &str, said: &str| {
        server.stop();
        let server = site.serve();
        assert_eq!(lookup(&server.client(&admin.key)), verdict);
        assert!(server.log().contains(said), "{}", server.log());
        server
    };
    freeze(&server);
    let server = restart(server, "deny rule_denied", "doorward.yaml was not applied");

    // The file has changed since the last start, but that change was applied before the freeze.
    site.write("doorward.yaml", format!("{REFUNDS}# second"));
    site.run("policy apply").success();
    freeze(&server);
    let server = restart(server, "deny rule_denied", "was not applied");

    // A node that remembers nothing, as a new one or one that was just upgraded.
    std::fs::remove_file(site.path("data/last-start.json")).unwrap();
    let server = restart(server, "deny rule_denied", "was not applied");

    site.write("doorward.yaml", REFUNDS);
    let server = restart(server, "allow", "Applied policy");
    site.write("doorward.yaml", format!("{REFUNDS}{FREEZE}# new"));
    restart(server, "deny rule_denied", "Applied policy");
}

#[test]
fn a_node_goes_between_its_own_files_until_someone_else_applies_one() {
    let site = Site::new(REFUNDS);
    let key = site.key(REQUESTER, "--agent helpdesk");
    site.write("frozen.yaml", format!("{REFUNDS}{FREEZE}"));
    let start = |file: &str| {
        let line = format!("serve --listen 127.0.0.1:0 --policy {file}");
        lookup(&Server::start(&mut site.command(&line)).client(&key))
    };
    let verdicts = ["doorward.yaml", "frozen.yaml", "doorward.yaml"].map(start);
    assert_eq!(verdicts, ["allow", "deny rule_denied", "allow"]);
    site.run("policy apply frozen.yaml").success();
    assert_eq!(start("doorward.yaml"), "deny rule_denied");

    #[cfg(target_os = "linux")]
    if site.database.is_none() {
        site.run("run --policy doorward.yaml --agent other -- true").says(0, "was not applied");
        site.run("audit policy").says(0, "freeze");
    }
}

#[test]
fn a_restart_keeps_the_variables_that_another_node_brought() {
    let site = Site::new(REFUNDS);
    let key = site.key(REQUESTER, "--agent helpdesk");
    let node = |name: &str, denied: &str| {
        let mut command = site.command("serve --listen 127.0.0.1:0");
        if site.database.is_some() {
            command.env("DOORWARD_DATA", name).env("DOORWARD_SIGNING_KEY", "data/signing.key");
        }
        Server::start(command.env("POLICY_TOOL_DENYLIST", denied))
    };
    let first = node("first", "issue_refund");
    let second = node("second", "lookup_order");
    drop((first, second));
    for (name, denied) in [("first", "issue_refund"), ("third", "")] {
        let server = node(name, denied);
        if denied.is_empty() && site.database.is_none() {
            // On SQLite the nodes share a folder, so these are the first node's variables, unset.
            assert_eq!(lookup(&server.client(&key)), "allow");
        } else {
            assert_eq!(lookup(&server.client(&key)), "deny skill_not_granted");
            assert!(server.log().contains("variables were not applied"), "{}", server.log());
        }
    }
}
