use std::time::Duration;

use reqwest::Method;

use super::*;

const FAMILY: &str = "
roles:
  lead: {spawn: [helper, idle, napper, private], tools: [prepare, fetch], exec: [[touch, '...']]}
  helper: {spawn: [helper, napper], tools: [approve, fetch], exec: [[touch, '...']]}
  private: {groups: [board]}
agents:
  lead: {role: lead}
  helper: {role: helper, command: [PYTHON, errand.py]}
  idle: {role: helper}
  napper: {role: helper, command: [sh, -c, 'sleep $(cat)']}
  private: {role: private, command: ['true']}
";

fn lead(site: &Site) -> (Server, Run) {
    let (server, client) = site.serve_agents(&["lead"]);
    let brief = json!({"agent": "lead", "externalRef": "case-7", "context": {"customer": "acme"}});
    (server, client.open_with(brief))
}

fn spawn(run: &Run, agent: &str, input: Value) -> Answer {
    run.client.post("/v1/spawn", json!({"agent": agent, "input": input}))
}

/// A step in which a helper starts another agent.
fn delegate(agent: &str, input: Value) -> Value {
    json!(["post", "/v1/spawn", {"agent": agent, "input": input}])
}

fn check(tool: &str) -> Value {
    json!(["post", "/v1/runs/{run}/check", {"tool": tool}])
}

/// What came of a helper's steps.
#[track_caller]
fn steps(returned: &Value) -> Value {
    serde_json::from_str(&text(&returned["output"])).unwrap_or_else(|_| panic!("{returned}"))
}

/// Starts a child, and waits until the `sleep` of `marker` is running somewhere below it.
fn start(run: &Run, agent: &str, input: Value, marker: &str) -> std::thread::JoinHandle<Value> {
    let request = run.client.request(Method::POST, "/v1/spawn");
    let request = request.json(&json!({"agent": agent, "input": input}));
    let answer = std::thread::spawn(|| request.send().and_then(|it| it.json()).unwrap_or_default());
    wait_until_sleeping(marker, true);
    answer
}

#[test]
fn a_child_has_its_own_role_workspace_and_token_and_its_parent_commits_to_it() {
    let site = site(FAMILY);
    let (_server, run) = lead(&site);
    exec(&run.client, &["touch", "parents"]).expect(200);
    let errand = json!([
        ["post", "/v1/exec", {"command": ["touch", "childs"]}],
        ["list"],
        check("prepare"),
        ["post", run.path("check"), {"tool": "fetch"}],
        delegate("helper", json!([check("approve")])),
    ]);
    let returned = spawn(&run, "helper", errand).expect(200);
    assert_eq!(returned["status"], "succeeded");
    let done = steps(&returned);
    assert_eq!(done[1], json!(["childs"]));
    assert_eq!((&done[2]["code"], &done[3]["http"]), (&json!("skill_not_granted"), &json!(404)));
    assert_eq!(steps(&done[4])[0]["verdict"], "allow");

    let (child, result) = (&returned["runId"], run.events().pop().unwrap());
    let close = event(&site, |event| event["type"] == "run_closed" && event["run"] == *child);
    assert_eq!((&close["person"], &result["detail"]["child"]), (&json!(REQUESTER), child));
    assert_eq!((&result["cites"][0], &result["detail"]["close"]), (&close["seq"], &close["hash"]));

    run.close();
    let timeline = site.run(&format!("investigate --run {}", run.id)).success();
    for line in [
        "        #2   allow helper: approve",
        "exec touch succeeded (first-hand",
        "the child's own claim",
    ] {
        assert!(timeline.contains(line), "no {line:?} in\n{timeline}");
    }
    let verify = format!("audit verify {} --json", run.id);
    assert!(site.run(&verify).success().contains(r#""runs":3,"closedRuns":3"#));
    for (id, runs) in [(run.id.clone(), 3), (text(child), 2)] {
        site.write("tree.bundle", site.run(&format!("audit export --run {id}")).success());
        let verify = format!(
            "audit verify --bundle tree.bundle --json --key {}",
            site.read("data/log.vkey")
        );
        assert!(site.run(&verify).success().contains(&format!(r#""runs":{runs}"#)));
    }
    site.sql("DELETE FROM {state} WHERE key LIKE 'under/%'");
    site.run(&verify).says(1, "left out");
}

#[test]
fn what_cannot_start_is_refused_on_the_record_and_a_failure_is_explained() {
    let site = site(FAMILY);
    let (_server, run) = lead(&site);
    for (agent, code) in [
        ("lead", "spawn_not_granted"),
        ("idle", "agent_has_no_command"),
        ("private", "person_not_in_group"),
    ] {
        assert_eq!(spawn(&run, agent, json!("")).expect(403)["code"], code);
        assert_eq!(run.events().last().unwrap()["code"], code);
    }
    let failed = spawn(&run, "helper", json!([["fail", "no luck"]])).expect(200);
    assert_eq!((&failed["status"], &failed["errors"]), (&json!("failed"), &json!("no luck\n")));
}

#[test]
fn limits_and_separation_span_the_tree() {
    let site = site(&format!(
        "{FAMILY}rules:
  - {{name: per_run, tools: [fetch], limit: {{max: 2, per: run, by: run.context.customer}}}}
separate: [{{roles: [lead, helper], tools: [prepare, approve]}}]"
    ));
    let (server, run) = lead(&site);
    assert_eq!(run.verdict("fetch", json!({})), "allow");
    let done = steps(&spawn(&run, "helper", json!([check("fetch"), check("fetch")])).expect(200));
    assert_eq!(
        (&done[0]["verdict"], &done[1]["code"]),
        (&json!("allow"), &json!("limit_invocations"))
    );

    assert_eq!(run.verdict("prepare", json!({})), "allow");
    let client = server.client(&site.key(REQUESTER, "--agent lead"));
    let same_case = client.open_with(json!({"agent": "lead", "externalRef": "case-7"}));
    for parent in [&run, &same_case] {
        let done = steps(&spawn(parent, "helper", json!([check("approve")])).expect(200));
        assert_eq!(done[0]["code"], "sod_violation");
    }
}

#[test]
fn the_caps_are_exact() {
    let site = site(&format!("{FAMILY}spawn: {{max_depth: 1, max_parallel: 2, max_total: 4}}"));
    let (_server, run) = lead(&site);
    let answers = in_parallel(6, |_| spawn(&run, "napper", json!("3")).body);
    let count = |name: &str, value: &str| answers.iter().filter(|it| it[name] == value).count();
    assert_eq!((count("status", "succeeded"), count("code", "limit_spawn_parallel")), (2, 4));
    let nested = spawn(&run, "helper", json!([delegate("napper", json!("0"))])).expect(200);
    assert_eq!(steps(&nested)[0]["code"], "limit_spawn_depth");
    spawn(&run, "napper", json!("0")).expect(200);
    assert_eq!(spawn(&run, "napper", json!("0")).expect(403)["code"], "limit_spawn_total");
}

#[test]
fn descendants_end_when_their_parent_is_suspended_closed_or_gone() {
    let site = site(FAMILY);
    let (_server, client) = site.serve_agents(&["lead"]);
    let all_closed = |run: &Run| {
        let verified = site.run(&format!("audit verify {} --json", run.id)).success();
        verified.contains(r#""runs":3,"closedRuns":3"#).then_some(())
    };
    for act in ["suspend --run RUN", "close", "suspend --agent lead"] {
        let (run, marker) = (client.open("lead"), marker());
        let answer = start(&run, "helper", json!([delegate("napper", json!(marker))]), &marker);
        if act == "close" {
            run.close();
            all_closed(&run).expect("children close with their parent");
        } else {
            site.run(&act.replace("RUN", &run.id)).success();
        }
        let returned = answer.join().unwrap();
        // The child may hear of its own child's end first, and finish by itself.
        let mut ended = returned["endedBy"].clone();
        if ended.is_null() {
            ended = steps(&returned)[0]["endedBy"].clone();
        }
        assert_eq!(ended, if act == "close" { "run_closed" } else { "suspended" });
        assert!(!is_sleeping(&marker));
        run.client.post(&run.path("close"), "");
        all_closed(&run).expect("every run is closed");
    }

    site.run("resume --agent lead").success();
    let (run, marker) = (client.open("lead"), marker());
    let request = run.client.request(Method::POST, "/v1/spawn").timeout(Duration::from_secs(2));
    request.json(&json!({"agent": "napper", "input": marker})).send().unwrap_err();
    let result = event(&site, |it| it["run"] == run.id && it["type"] == "result");
    assert_eq!(result["detail"]["endedBy"], "caller_left");
    assert!(!is_sleeping(&marker));
}

#[test]
fn time_ends_a_child_and_frees_the_place_that_a_crash_left_taken() {
    let site = site(&format!("{FAMILY}spawn: {{max_parallel: 1}}\nsandbox: {{timeout: 3s}}"));
    let ((server, run), marker) = (lead(&site), marker());
    start(&run, "napper", json!(marker), &marker);
    server.signal("KILL");
    wait_until_sleeping(&marker, false);

    let server = site.serve();
    let run = run.on(&server);
    let late = eventually("the place", || {
        std::thread::sleep(Duration::from_millis(200));
        Some(spawn(&run, "napper", json!(marker))).filter(|answer| answer.status == 200)
    });
    assert_eq!(
        (&late.body["status"], &late.body["endedBy"]),
        (&json!("failed"), &json!("time_limit"))
    );
    run.close();
    let closes: Vec<_> =
        site.events().into_iter().filter(|it| it["type"] == "run_closed").collect();
    let abandoned: Vec<_> =
        closes.iter().map(|close| close["detail"]["abandoned"] == true).collect();
    assert_eq!(abandoned, [false, true, false]);
    eventually("the workspaces to go", || {
        fs::read_dir(site.path("data/workspaces")).unwrap().next().is_none().then_some(())
    });
}

#[test]
fn taint_reaches_a_child_and_comes_back_and_its_input_is_no_prompt() {
    let rule = "rules: [{name: tainted, tools: [prepare, approve], action: deny, when: 'run.untrusted && !in_prompt(args.to)'}]";
    let site = site(&format!("{FAMILY}{rule}"));
    let (_server, client) = site.serve_agents(&["lead"]);
    let open = || client.open_with(json!({"agent": "lead", "prompt": "Write to finance."}));
    let approve =
        |to| json!(["post", "/v1/runs/{run}/check", {"tool": "approve", "args": {"to": to}}]);

    let run = open();
    run.check("fetch", json!({}));
    let done =
        steps(&spawn(&run, "helper", json!([approve("thief"), approve("finance")])).expect(200));
    assert_eq!(json!([done[0]["verdict"], done[1]["verdict"]]), json!(["deny", "allow"]));

    for (errand, verdict) in [(json!([]), "allow"), (json!([check("fetch")]), "deny rule_denied")] {
        let run = open();
        spawn(&run, "helper", errand).expect(200);
        assert_eq!(run.verdict("prepare", json!({"to": "thief"})), verdict);
    }
}

#[test]
fn a_replay_judges_a_child_with_its_parents_context_totals_and_history() {
    let policy = |max: u8, more: &str| {
        format!(
            "{FAMILY}rules:
  - {{name: per_run, tools: [fetch], limit: {{max: {max}, per: run, by: run.context.customer}}}}
{more}"
        )
    };
    let site = site(&policy(2, ""));
    let (_server, run) = lead(&site);
    run.check("prepare", json!({}));
    run.check("fetch", json!({}));
    let errand =
        json!([check("fetch"), delegate("helper", json!([check("fetch"), check("approve")]))]);
    spawn(&run, "helper", errand).expect(200);

    let changes = |draft: String| {
        site.write("draft.yaml", draft);
        let replay = site.run("policy replay draft.yaml --json").json();
        assert_eq!(replay["unknowns"], json!([]), "{replay}");
        let describe = |it: &Value| json!([it["count"], it["from"], it["to"], it["code"]]);
        replay["changes"].as_array().unwrap().iter().map(describe).collect::<Value>()
    };
    assert_eq!(changes(policy(2, "")), json!([]));
    assert_eq!(changes(policy(1, "")), json!([[1, "allow", "deny", "limit_invocations"]]));
    let after =
        r#"  - {name: after, tools: [approve], when: 'run.called("prepare")', action: deny}"#;
    assert_eq!(changes(policy(2, after)), json!([[1, "allow", "deny", "rule_denied"]]));
    let apart = "separate: [{roles: [lead, helper], tools: [prepare, approve]}]";
    assert_eq!(changes(policy(2, apart)), json!([[1, "allow", "deny", "sod_violation"]]));
}

#[test]
fn a_replay_reports_a_command_that_a_child_gains_and_a_cap_that_moves() {
    let site = site(&format!("{FAMILY}spawn: {{max_total: 1}}"));
    let (_server, run) = lead(&site);
    let spawn = |agent| run.client.post("/v1/spawn", json!({"agent": agent, "input": "0"})).status;
    assert_eq!(["idle", "napper", "napper"].map(spawn), [403, 200, 403]);
    let replay = |from: &str, to: &str| {
        site.write("draft.yaml", site.read("doorward.yaml").replace(from, to));
        let replay = site.run("policy replay draft.yaml --json").json();
        json!([replay["changed"], replay["unknown"], replay["changes"][0]["code"]])
    };
    assert_eq!(replay("roles", "roles"), json!([0, 0, null]));
    let gained = replay("idle: {", "idle: {command: ['true'], ");
    assert_eq!(gained, json!([1, 0, "agent_has_no_command"]));
    assert_eq!(replay("max_total: 1", "max_total: 2"), json!([0, 1, null]));
    assert_eq!(replay("max_total: 1", "max_total: 0"), json!([0, 1, null]));
}
