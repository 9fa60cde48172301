//! Applying, recording and replaying a team's policy.

use super::*;

fn refund(run: &Run, amount: u32) -> String {
    run.verdict("pay__refund", json!({"amount": amount}))
}

fn over(amount: u32, action: &str) -> Value {
    let when = format!("args.amount > {amount}");
    team_policy(
        json!({"rules": [{"name": "large", "tools": ["pay__refund"], "when": when, "action": action}]}),
    )
}

#[test]
fn a_lead_hears_once_why_their_policy_is_refused_and_where_a_lost_server_was_named() {
    let platform = Platform::new(&root());
    let (lead, Platform { server, site, .. }) = (platform.lead("payments"), platform);
    site.write("team.yaml", "roles: {desk: {tools: [wire]}}");
    let apply = || site.remote(&lead, "policy apply --team payments team.yaml");
    assert_eq!(apply().stderr.matches("goes beyond").count(), 1);
    drop(server);
    apply().says(2, &format!("cannot reach {} (DOORWARD_URL)", lead.url));
}

#[test]
fn either_policy_binds_from_the_next_call_on_every_node() {
    let platform = Platform::new(&root());
    let (lead, node) = (platform.lead("payments"), platform.site.serve());
    platform.bot("payments").post("/v1/runs", json!({"agent": "payments/bot"})).expect(403);
    let first = apply(&lead, "payments", &over(100, "deny")).expect(200);
    let run = platform.open("payments").on(&node);
    assert_eq!([refund(&run, 50), refund(&run, 200)], ["allow", "deny rule_denied"]);
    assert_eq!(apply(&lead, "payments", &over(100, "deny")).expect(200), first);

    apply(&lead, "payments", &over(9000, "deny")).expect(200);
    assert_eq!([refund(&run, 200), refund(&run, 6000)], ["allow", "deny rule_denied"]);
    let stale = lead
        .request(Method::PUT, "/v1/teams/payments/policy")
        .header("if-match", text(&first["hash"]));
    Answer::to(stale.json(&files(&over(1, "deny")))).expect(412);

    let mut root = root();
    root["teams"]["payments"]["may_grant"]["tools"] = json!(["pay__lookup"]);
    platform.site.write("doorward.yaml", root.to_string());
    platform
        .site
        .remote(&platform.admin, "policy apply")
        .says(0, "warning: team payments: team.yaml:1: `pay__*` goes beyond");
    assert_eq!(refund(&run, 1), "deny skill_not_granted");
    assert_eq!(run.verdict("pay__lookup", json!({})), "allow");

    root["teams"].as_object_mut().unwrap().remove("payments");
    platform.apply_root(&root);
    assert_eq!(run.verdict("pay__lookup", json!({})), "deny agent_not_found");
    lead.get("/v1/teams/payments/policy").expect(403);
    apply(&platform.admin, "payments", &over(1, "deny")).expect(404);
    platform.site.run("policy replay").says(0, "Replayed 7 calls");
}

#[test]
fn events_name_both_policies_and_a_bundle_holds_both() {
    let Platform { site, admin, .. } = &Platform::new(&root());
    let policy = team_policy(json!({"redact": ["osprey"]}));
    site.write("team.yaml", policy.to_string());
    let version = site.run("policy apply team.yaml --team payments --json").json();
    let run = admin.open("payments/bot");
    run.record(&run.check("pay__lookup", json!({"note": "osprey"})), "osprey".into()).expect(200);
    let (events, root) = (run.events(), admin.get("/v1/policy").expect(200)["base"].take());
    assert!(events.iter().all(|event| event["team"] == "payments"));
    assert_eq!((&events[1]["policy"], &events[1]["teamPolicy"]), (&root, &version["hash"]));
    assert!(!site.stores("osprey"));
    site.run("audit policy --team payments").says(0, "osprey");

    site.run(&format!("audit export --run {} -o run.jsonl", run.id)).success();
    site.write("log.vkey", site.run("audit key").success());
    site.run("audit verify --bundle run.jsonl --key log.vkey").says(0, "Intact");
    site.run("audit policy --bundle run.jsonl --key log.vkey --team payments").says(0, "REDACTED_");
    site.run("audit policy --bundle run.jsonl --key log.vkey").says(0, "each_team");
    let of_root = admin.open("bot").events();
    assert!(of_root[0].get("team").is_none() && of_root[0].get("teamPolicy").is_none());
}

#[test]
fn a_replay_judges_each_call_with_its_teams_policy() {
    let mut root = root();
    let shared = json!({"name": "all_teams", "tools": ["pay__refund"], "limit": {"max": 3, "per": "ever", "by": "all"}});
    root["rules"].as_array_mut().unwrap().push(shared);
    let (platform, teams) = (Platform::new(&root), ["payments", "support"]);
    _ = teams.map(|team| apply(&platform.admin, team, &over(100, "deny")).expect(200));
    let ([own, other], lead) = (teams.map(|team| platform.open(team)), platform.lead("payments"));
    for (run, amount) in [(&own, 200), (&other, 50), (&other, 50), (&own, 300), (&other, 200)] {
        refund(run, amount);
    }
    apply(&platform.admin, "support", &over(1, "deny")).expect(200);
    let replay = |by, line| platform.site.remote(by, line).json();
    let same = replay(&platform.admin, "policy replay --json");
    assert_eq!((&same["calls"], &same["changed"]), (&json!(5), &json!(0)));

    // The other team's calls are not reported, but they have used up all but one of the shared limit.
    platform.site.write("team.yaml", over(1000, "deny").to_string());
    let draft = replay(&lead, "policy replay team.yaml --team payments --json");
    assert_eq!(draft["calls"], 2);
    let allowed = draft["changes"].as_array().unwrap().iter().filter(|it| it["to"] == "allow");
    assert_eq!(allowed.map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), 1, "{draft}");
    assert!(!draft.to_string().contains("support"));
    platform.site.run("policy replay team.yaml --team payments").says(0, "Replayed 2 calls");
    platform.site.run("policy suggest").says(0, "");
}

#[test]
fn approvals_and_mandates_follow_their_teams_policy() {
    let (platform, teams) = (Platform::new(&root()), ["payments", "support"]);
    _ = teams.map(|team| apply(&platform.admin, team, &over(100, "require_approval")).expect(200));
    let runs = teams.map(|team| platform.open(team));
    let held = runs.each_ref().map(|run| run.check("pay__refund", json!({"amount": 200})));
    let mut policy = team_policy(json!({"contracts": {"note": {
        "criteria": {"type": "object", "properties": {"text": {"type": "string"}}},
        "evidence": {"type": "object", "properties": {"text": {"type": "string"}}},
        "examples": {"criteria": {"text": "a"}, "evidence": {"text": "a"}},
        "checks": [{"evidence": "text", "equal": "text"}],
    }}}));
    policy["rules"] = json!([{"name": "m", "tools": ["pay__note"], "action": "require_mandate", "contract": "note"}]);
    apply(&platform.admin, "support", &policy).expect(200);
    let waiting = platform.admin.get("/v1/approvals").expect(200)["approvals"].take();
    assert_eq!((waiting.as_array().unwrap().len(), &waiting[0]["id"]), (1, &held[0]["approvalId"]));
    platform.admin.decide(&held[0], "approve").expect(200);
    assert_eq!(refund(&runs[0], 200), "allow");

    let wish = json!({"contractType": "note", "criteria": {"text": "b"}});
    runs[0].client.post("/v1/mandates", &wish).expect(400);
    let id = text(&runs[1].client.post("/v1/mandates", &wish).expect(201)["id"]);
    assert_eq!(runs[1].verdict("pay__note", json!({"mandateId": id})), "allow");
    let receipt = runs[1]
        .client
        .post(&format!("/v1/mandates/{id}/receipts"), json!({"evidence": {"text": "b"}}));
    assert_eq!(receipt.expect(201)["status"], "FULFILLED");
}

#[test]
fn a_team_names_only_its_own_files_and_variables() {
    let mut root = root();
    root["teams"]["payments"]["secrets"] = json!(["*"]);
    let Platform { site, admin, .. } = &Platform::new(&root);
    for (name, status) in
        [("DOORWARD_DATA", 403), ("SUPPORT_KEY", 422), ("ABSENT", 400), ("PAYMENTS_KEY", 200)]
    {
        let hosts = json!({"hosts": {"shared.example": {"auth": {"bearer": {"env": name}}}}});
        apply(admin, "payments", &team_policy(hosts)).expect(status);
    }

    std::fs::create_dir(site.path("team")).unwrap();
    site.write("team/team.yaml", team_policy(json!({"include": ["more.yaml"]})).to_string());
    site.write(
        "team/more.yaml",
        "tests: [{agent: bot, tool: pay__refund, args: {amount: 6000}, expect: deny}]",
    );
    let test = "policy test team/team.yaml --team payments --root doorward.yaml";
    Output::of(&mut site.outsider(test), "").says(0, "1 passed");
    #[cfg(unix)]
    {
        std::fs::rename(site.path("team/more.yaml"), site.path("more.yaml")).unwrap();
        std::os::unix::fs::symlink(site.path("more.yaml"), site.path("team/more.yaml")).unwrap();
        let refusal = site.run("policy apply team/team.yaml --team payments");
        assert!(refusal.status != 0 && refusal.stderr.contains("leads out"), "{refusal:?}");
    }
}
