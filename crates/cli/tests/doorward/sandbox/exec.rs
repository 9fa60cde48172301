use std::time::Duration;

use reqwest::Method;

use super::*;

const SHELL: &str = "
roles:
  worker: {exec: [[sh, -c, '...'], [echo, '...'], [cat, '...'], [absent]]}
agents:
  worker: {role: worker}
";

fn worker(site: &Site) -> (Server, Run) {
    let (server, client) = site.serve_agents(&["worker"]);
    (server, client.open("worker"))
}

#[test]
fn a_command_runs_confined_and_is_recorded_first_hand() {
    let site = site(SHELL);
    let (_server, run) = worker(&site);
    let ran = shell(&run.client, "echo one; echo two >&2; echo three > /dev/stdout; pwd; exit 3");
    assert_eq!(ran["output"], "one\ntwo\nthree\n/workspace\n");
    assert_eq!((&ran["exit"], &ran["truncated"]), (&json!(3), &json!(false)));
    let digest = doorward_ledger::Hash::of(&[text(&ran["output"]).as_bytes()]);
    assert_eq!(ran["sha256"], hex::encode(digest.0));

    let literal = exec(&run.client, &["echo", "$HOME; `id` > x"]).expect(200);
    assert_eq!(literal["output"], "$HOME; `id` > x\n");
    assert_eq!(exec(&run.client, &["absent"]).expect(200)["exit"], 127);
    let refused = exec(&run.client, &["touch", "x"]).expect(403);
    assert_eq!(
        (&refused["code"], &refused["verdict"]),
        (&json!("exec_not_granted"), &json!("deny"))
    );
    let long = "x".repeat(200_000);
    for command in [json!("echo hi"), json!([]), json!(["echo", "a\0b"]), json!(["echo", long])] {
        run.client.post("/v1/exec", json!({"command": command})).expect(400);
    }

    let events = run.events();
    assert_eq!(events[1]["payload"]["args"]["command"][0], "sh");
    let (result, detail) = (&events[2], &events[2]["detail"]);
    assert_eq!((&result["via"], &result["payload"]["output"]), (&json!("door"), &ran));
    assert_eq!((&detail["exit"], &detail["outcome"]), (&json!(3), &json!("failed")));
    assert_eq!(detail["confinement"]["sandbox"], "bubblewrap");
    assert_eq!(events.last().unwrap()["verdict"], "deny");
    site.run(&format!("investigate --run {}", run.id))
        .says(0, "exit 3, in bubblewrap with seccomp");
}

#[test]
fn a_run_has_a_workspace_of_its_own_until_it_closes() {
    let site = site(SHELL);
    let (_server, client) = site.serve_agents(&["worker"]);
    let (first, second) = (client.open("worker"), client.open("worker"));
    shell(&first.client, "echo kept > note; echo lost > /tmp/note; mkdir -p a/b; chmod 0 a");
    assert_eq!(shell(&first.client, "cat note; ls /tmp")["output"], "kept\n");
    assert_eq!(shell(&second.client, "ls -A")["output"], "");
    let workspace = |run: &Run| site.path(&format!("data/workspaces/{}", run.id));
    first.close();
    eventually("the workspace to go", || (!workspace(&first).exists()).then_some(()));
    assert!(workspace(&second).exists());
    // An agent key gets the run that the doors keep for it.
    shell(&client, "echo again > note");
    assert_eq!(shell(&client, "cat note")["output"], "again\n");
}

#[test]
fn injected_secrets_are_masked_even_where_the_output_is_cut() {
    let site = site(&format!(
        "{SHELL}exec: {{output: 1KiB, env: {{TOKEN: {{file: token}}, REGION: north}}}}"
    ));
    site.write("token", "t0ken-for-the-deploy");
    let (_server, run) = worker(&site);
    let ran = text(&shell(&run.client, "echo ${#TOKEN} $REGION $TOKEN; env")["output"]);
    assert!(
        ran.starts_with("20 north ") && !ran.contains("t0ken") && !ran.contains("DOORWARD"),
        "{ran}"
    );
    let cut = shell(&run.client, "printf %1014s; echo $TOKEN");
    assert_eq!((&cut["output"], &cut["truncated"]), (&json!(" ".repeat(1014)), &json!(true)));
    assert!(!site.stores("t0ken"));
}

#[test]
fn limits_end_a_command_and_all_that_it_started() {
    let limits = "exec: {timeout: 1s, processes: 8, memory: 64MiB}";
    let hasty = site(&format!("{SHELL}{limits}"));
    let ((_server, run), marker) = (worker(&hasty), marker());
    let late = shell(&run.client, &format!("echo begun; setsid sleep {marker} & sleep {marker}"));
    assert_eq!((&late["endedBy"], &late["output"]), (&json!("time_limit"), &json!("begun\n")));
    assert_eq!(shell(&run.client, &format!("setsid sleep {marker} &"))["exit"], 0);
    assert!(!is_sleeping(&marker));

    let patient = site(&format!("{SHELL}{}", limits.replace("1s", "30s")));
    let (_server, run) = worker(&patient);
    let flood = shell(&run.client, "yes");
    assert_eq!((&flood["endedBy"], &flood["truncated"]), (&json!("output_limit"), &json!(true)));
    let crowd = shell(&run.client, "for i in $(seq 20); do sleep 20 & done; wait");
    assert!(
        crowd["endedBy"] == "process_limit" || text(&crowd["output"]).contains("fork"),
        "{crowd}"
    );
    let hold = |megabytes| {
        format!("{PYTHON} -c 'import time; a = b\"x\" * ({megabytes} << 20); time.sleep(20)'")
    };
    assert!(text(&shell(&run.client, &hold(100))["output"]).contains("MemoryError"));
    assert_eq!(
        shell(&run.client, &format!("{0} & {0} & {0}", hold(30)))["endedBy"],
        "memory_limit"
    );
}

#[test]
fn links_do_not_fool_a_rule_on_paths() {
    let site = site(&format!(
        "{SHELL}rules:
  - {{name: staging_only, exec: [cat], when: \"!under(args.command[1], 'staging')\", action: deny}}"
    ));
    let (_server, run) = worker(&site);
    let lay_out = "mkdir staging prod; echo a > staging/a; echo b > prod/b; cd staging
        ln -s /etc out; ln -s ../prod across; ln -s a near; ln -s loop loop";
    assert_eq!(shell(&run.client, lay_out)["exit"], 0);
    for path in ["staging/a", "staging/near"] {
        assert_eq!(exec(&run.client, &["cat", path]).expect(200)["output"], "a\n");
    }
    assert_eq!(exec(&run.client, &["cat", "staging/loop"]).expect(200)["exit"], 1);
    for (path, code) in [
        ("staging/../prod/b", "rule_denied"),
        ("staging/across/b", "rule_denied"),
        ("staging/across/../prod/b", "rule_denied"),
        ("staging/out/passwd", "path_leaves_workspace"),
    ] {
        assert_eq!(exec(&run.client, &["cat", path]).expect(403)["code"], code, "{path}");
        assert_eq!(run.events().last().unwrap()["code"], code);
    }
    for word in ["--file=staging/out/passwd", "-fstaging/out", "/proc/self/cwd/staging/out"] {
        assert_eq!(exec(&run.client, &["echo", word]).expect(403)["code"], "path_leaves_workspace");
    }
    exec(&run.client, &["echo", "/dev/fd/1", "a sentence / with = signs", "-é"]).expect(200);
    // Where a link led is not on record, so a replay cannot tell those verdicts.
    let replay = site.run("policy replay --json").json();
    assert!(replay["changed"] == 0 && replay["unknowns"][0]["cause"] == "omitted", "{replay}");
}

#[test]
fn a_repeat_is_not_run_again_and_a_hold_waits_for_its_approval() {
    let site =
        site(&format!("{SHELL}rules: [{{name: ask, exec: [echo], action: require_approval}}]"));
    let (server, run) = worker(&site);
    let once = || {
        let request = run.client.request(Method::POST, "/v1/exec").header("Idempotency-Key", "k");
        Answer::to(request.json(&json!({"command": ["sh", "-c", "expr x >> n; cat n"]})))
            .expect(200)
    };
    assert!(in_parallel(3, |_| once()).iter().all(|ran| ran["output"] == "x\n"));

    let held = exec(&run.client, &["echo", "hi"]).expect(403);
    server.client(&site.key("admin@example.com", "--admin")).decide(&held, "approve").expect(200);
    assert_eq!(exec(&run.client, &["echo", "hi"]).expect(200)["output"], "hi\n");
}

#[test]
fn a_command_ends_with_its_caller_its_run_and_its_server() {
    let site = site(SHELL);
    let (server, client) = site.serve_agents(&["worker"]);
    let start = |run: &Run, patience| {
        let (marker, request) = (marker(), run.client.request(Method::POST, "/v1/exec"));
        let request = request.json(&json!({"command": ["sh", "-c", format!("sleep {marker}")]}));
        let answer = std::thread::spawn(move || request.timeout(patience).send()?.json::<Value>());
        wait_until_sleeping(&marker, true);
        (marker, answer)
    };
    let (run, long) = (client.open("worker"), Duration::from_mins(1));
    let (left, _) = start(&run, Duration::from_secs(3));
    event(&site, |event| event["detail"]["endedBy"] == "caller_left");
    let (suspended, answer) = start(&run, long);
    site.run(&format!("suspend --run {}", run.id)).success();
    assert_eq!(answer.join().unwrap().unwrap()["endedBy"], "suspended");
    let (stopped, answer) = start(&client.open("worker"), long);
    server.stop();
    assert_eq!(answer.join().unwrap().unwrap()["endedBy"], "shutdown");
    assert!(![left, suspended, stopped].iter().any(|marker| is_sleeping(marker)));

    let (server, run) = worker(&site);
    let (orphan, _) = start(&run, long);
    server.signal("KILL");
    wait_until_sleeping(&orphan, false);
}

#[test]
fn without_bubblewrap_nothing_runs_unless_the_policy_says_so() {
    let site = site(&format!("{SHELL}  bare: {{role: worker, sandbox: {{unconfined: true}}}}"));
    let key = site.key(REQUESTER, "--agent worker --agent bare");
    let server =
        Server::start(site.command("serve --listen 127.0.0.1:0").env("PATH", site.path("none")));
    let (confined, bare) = (server.client(&key).open("worker"), server.client(&key).open("bare"));
    let refusal = exec(&confined.client, &["echo", "hi"]).expect(503);
    assert!(text(&refusal["detail"]).contains("apt install bubblewrap"), "{refusal}");
    assert_eq!(confined.events()[2]["detail"]["outcome"], "failed");
    assert_eq!(shell(&bare.client, "echo hi; echo $DOORWARD_DATA >&2")["output"], "hi\n\n");
    assert_eq!(bare.events()[2]["detail"]["confinement"]["sandbox"], "none");
    site.run(&format!("investigate --run {}", bare.id)).says(0, "UNCONFINED");
}

#[test]
fn a_sandbox_made_ahead_is_not_used_once_its_shared_workspace_has_changed() {
    let site = site(
        "roles: {worker: {exec: [[sh, -c, '...']]}}
agents: {worker: {role: worker, workspace: project}}",
    );
    fs::create_dir(site.path("project")).unwrap();
    let (_server, run) = worker(&site);
    // The pause lets the next sandbox be made.
    let notes = || shell(&run.client, "cat notes 2>/dev/null; sleep 0.5")["output"].clone();
    assert_eq!(notes(), "");

    fs::rename(site.path("project"), site.path("earlier")).unwrap();
    fs::create_dir(site.path("project")).unwrap();
    site.write("project/notes", "new");
    assert_eq!(notes(), "new");

    fs::remove_file(site.path("project/notes")).unwrap();
    fs::hard_link(site.path("doorward.yaml"), site.path("project/notes")).unwrap();
    assert_eq!(notes(), "");
}

#[test]
fn the_policy_gives_folders_and_the_network() {
    let provider = crate::provider::Provider::start();
    let site = site(
        "roles: {worker: {exec: [[sh, -c, '...']]}}
agents: {worker: {role: worker, workspace: project, exec: {network: true}}}
sandbox: {read: [manuals, project/vendor/lib], write: [cache]}",
    );
    for folder in ["project/vendor/lib", "manuals", "cache"] {
        fs::create_dir_all(site.path(folder)).unwrap();
    }
    site.write("manuals/page", "text\n");
    let (_server, run) = worker(&site);
    let line = "exec 2>/dev/null; cat ../manuals/page; touch made ../cache/made
        touch ../manuals/x || touch vendor/lib/x || mv vendor moved || echo kept";
    assert_eq!(shell(&run.client, line)["output"], "text\nkept\n");
    assert!(site.path("project/made").exists() && site.path("cache/made").exists());
    let port = provider.url.rsplit(':').next().unwrap();
    let connect =
        format!("{PYTHON} -c 'import socket; socket.create_connection((\"localhost\", {port}))'");
    assert_eq!(shell(&run.client, &connect)["exit"], 0);
    assert_eq!(run.events()[2]["detail"]["confinement"]["network"], true);
}

#[test]
fn the_tool_door_offers_exec_and_spawn_to_those_who_are_granted_them() {
    use crate::tool_door::support::{Mcp, code};
    let site = site(
        "roles: {lead: {exec: [[echo, '...']], spawn: [echoer]}, none: {}}
agents: {lead: {role: lead}, echoer: {role: none, command: [cat]}}",
    );
    let (_server, client) = site.serve_agents(&["lead", "echoer"]);
    assert!(
        Mcp::stateless(&client.open("echoer").client, json!({})).list("tools", "name").is_empty()
    );
    for connect in [Mcp::handshake, Mcp::stateless] {
        let run = client.open("lead");
        let door = connect(&run.client, json!({}));
        assert_eq!(door.list("tools", "name"), ["exec", "spawn"]);
        let output = |tool, arguments| {
            door.call(tool, arguments)["result"]["structuredContent"]["output"].take()
        };
        assert_eq!(output("exec", json!({"command": ["echo", "hi"]})), "hi\n");
        assert_eq!(output("spawn", json!({"agent": "echoer", "input": "ho"})), "ho");
        assert_eq!(code(&door.call("exec", json!({"command": ["id"]}))), "exec_not_granted");
        assert_eq!(door.call("exec", json!({"command": "echo"}))["result"]["isError"], true);
        let calls = run.events().into_iter().filter(|event| event["type"] == "call");
        assert_eq!(
            calls.map(|call| text(&call["kind"])).collect::<Vec<_>>(),
            ["exec", "spawn", "exec"]
        );
    }
}

#[test]
fn mistakes_in_the_settings_are_named() {
    for (section, mistake) in [
        ("sandbox: {network: true}", "only network is the doors"),
        ("sandbox: {env: {KEY: {env: KEY}}}", "may not hold a secret"),
        ("exec: {memory: lots}", "is not a size"),
        ("exec: {processes: 0}", "from 1 to"),
        ("spawn: {max_depth: 99}", "at most 16"),
    ] {
        Site::on(None, section).run("policy test").says(2, mistake);
    }
}
