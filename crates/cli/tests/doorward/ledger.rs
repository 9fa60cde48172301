//! What the database's owner cannot do unseen.

use rand::prelude::*;
use serde_json::json;

use crate::harness::*;

/// A stopped installation with one closed run of `calls` answered calls, and that run's id.
fn recorded(calls: usize) -> (Site, String) {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    for i in 0..calls {
        run.record(&run.check("issue_refund", json!({"amount": i})), json!({"refunded": i}))
            .expect(200);
    }
    run.close();
    server.stop();
    (site, run.id)
}

fn swap(a: u64, b: u64) -> String {
    let renumber = |from, to| format!("UPDATE {{events}} SET seq = {to} WHERE seq = {from};");
    renumber(a, 9999) + &renumber(b, a) + &renumber(9999, b)
}

fn insert_copy(of: u64, at: i64) -> String {
    format!(
        "INSERT INTO {{events}} (seq, hashes, body, payload) SELECT {at}, hashes, body, payload FROM {{events}} WHERE seq = {of};"
    )
}

#[test]
fn verification_names_the_first_bad_event() {
    let (site, run) = recorded(30);
    let size = site.run("audit verify --json").json()["size"].as_u64().unwrap();
    let edit = |column, from, to| {
        format!(
            "UPDATE {{events}} SET {column} = {} WHERE seq >= 20",
            site.replaced(column, from, to)
        )
    };
    let shift = "UPDATE {events} SET seq = seq + 1000 WHERE seq >= 20; UPDATE {events} SET seq = seq - 999 WHERE seq >= 1000;";
    for (sql, first, cause) in [
        (edit("body", "allow", "deny"), 20, "edited"),
        (edit("payload", "amount", "amounT"), 20, "payload was altered"),
        ("UPDATE {events} SET payload = '' WHERE seq = 20".into(), 20, "payload was removed"),
        ("DELETE FROM {events} WHERE seq = 20".into(), 20, "missing"),
        (swap(20, 31), 20, "reordered"),
        (shift.to_owned() + &insert_copy(8, 20), 20, "inserted"),
        (insert_copy(8, size as i64), size, "inserted"),
        (format!("DELETE FROM {{events}} WHERE seq >= {}", size - 50), size - 50, "cut tail"),
    ] {
        let copy = site.copy();
        copy.sql(&sql);
        let verdict = copy.run("audit verify --json");
        assert_eq!(
            (verdict.status, verdict.json()["firstBadEvent"].as_u64()),
            (1, Some(first)),
            "{sql}: {verdict:?}"
        );
        assert!(text(&verdict.json()["reason"]).contains(cause), "{sql}: {verdict:?}");
        copy.run(&format!("audit {run}")).says(1, "Integrity  DAMAGED");
        assert_eq!(copy.run(&format!("audit export -o bundle {run}")).status, 1, "{sql}");
        assert!(!copy.path("bundle").exists());
    }
}

#[test]
fn any_change_to_the_database_fails_verification() {
    let (site, _) = recorded(12);
    let size = site.run("audit verify --json").json()["size"].as_u64().unwrap();
    let mut random = StdRng::seed_from_u64(4);
    // One byte of a column becomes another.
    let spoil = |column: &str, at: u32| match site.database {
        Some(_) => format!(
            "{column} = set_byte({column}, {at} % length({column}), get_byte({column}, {at} % length({column})) # 1)"
        ),
        None => {
            let digit = format!("{at} % length({column}) * 2 + 2");
            let other = format!("iif(substr(hex({column}), {digit}, 1) = '1', '0', '1')");
            format!(
                "{column} = unhex(substr(hex({column}), 1, {digit} - 1) || {other} || substr(hex({column}), {digit} + 1))"
            )
        }
    };
    for case in 0..if site.database.is_some() { 28 } else { 112 } {
        let (seq, at, row) = (
            random.random_range(0..size - 1),
            random.random_range(0..1000),
            random.random_range(0..20),
        );
        let state_row = format!(
            "key = (SELECT key FROM {{state}} ORDER BY key LIMIT 1 OFFSET {row} % (SELECT count(*) FROM {{state}}))"
        );
        let sql = match case % 14 {
            0 => format!("UPDATE {{events}} SET {} WHERE seq = {seq}", spoil("body", at)),
            1 => format!("UPDATE {{events}} SET {} WHERE seq = {seq}", spoil("hashes", at)),
            2 => {
                format!("UPDATE {{events}} SET {} WHERE seq = {}", spoil("payload", at), seq.max(2))
            }
            3 => format!("UPDATE {{events}} SET seq = seq + 1000 WHERE seq = {seq}"),
            4 => format!("DELETE FROM {{events}} WHERE seq = {seq}"),
            5 => swap(seq, random.random_range(seq + 1..size)),
            6 => insert_copy(seq, *[-1, size as i64, size as i64 + 7].choose(&mut random).unwrap()),
            7 => format!("UPDATE {{state}} SET {} WHERE {state_row}", spoil("value", at)),
            8 => format!("UPDATE {{state}} SET due = coalesce(due, 0) + 1 WHERE {state_row}"),
            9 => format!("DELETE FROM {{state}} WHERE {state_row}"),
            10 => format!(
                "INSERT INTO {{state}} SELECT key || '2', due, value FROM {{state}} WHERE {state_row}"
            ),
            11 => format!(
                "UPDATE {{head}} SET {}",
                spoil(["frontier", "state", "tag"].choose(&mut random).unwrap(), at)
            ),
            12 => format!(
                "UPDATE {{head}} SET {0} = {0} - 1",
                ["size", "generation", "time"].choose(&mut random).unwrap()
            ),
            _ => "INSERT INTO {head} SELECT * FROM {head}".into(),
        };
        let copy = site.copy();
        copy.sql(&sql);
        let verdict = copy.run("audit verify");
        assert!(verdict.status == 1 && verdict.stdout.starts_with("DAMAGED"), "{sql}: {verdict:?}");
    }
    site.copy().run("audit verify").says(0, "Intact");
}

#[test]
fn an_old_database_put_back_is_found_and_never_served() {
    let (site, _) = recorded(2);
    let old = site.copy();
    site.key("later@example.com", "");
    site.run("audit verify").success();

    // The database alone goes back: the checkpoint beside it tells.
    let beside = old.copy();
    beside.write("data/checkpoint", site.read("data/checkpoint"));
    beside.run("audit verify").says(1, "older copy put back");
    beside.run("serve --listen 127.0.0.1:0").says(1, "older copy put back");
    if beside.database.is_none() {
        std::fs::remove_file(beside.path("data/checkpoint")).unwrap();
        beside.run("audit verify").says(1, "was removed");
    }

    // The whole folder goes back: only the verifier's own memory tells, even once the log has grown again.
    let verify = |options: &str| {
        Output::of(
            old.command(&format!("audit verify {options}")).env("HOME", site.path("home")),
            "",
        )
    };
    verify("").says(1, "that this user verified before");
    old.key("a@example.com", "");
    old.key("b@example.com", "");
    verify("").says(1, "rewritten");
    verify("--forget").says(0, "Intact");
    verify("").says(0, "It extends");
}

#[test]
fn a_running_node_stops_allowing_when_the_tail_is_cut() {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    run.check("lookup_order", json!({}));
    site.sql("DELETE FROM {events} WHERE seq = (SELECT max(seq) FROM {events})");
    eventually("the halt", || (client.get("/healthz").status == 503).then_some(()));
    assert_eq!(
        run.client.post(&run.path("check"), json!({"tool": "lookup_order"})).expect(503)["code"],
        "ledger_damaged"
    );
    assert_eq!(client.get("/api/audit/verify").expect(200)["ok"], false);
    assert!(server.log().contains("allows nothing more"));
}

#[test]
fn parallel_appends_through_two_servers_leave_one_intact_log() {
    let site = Site::new(REFUNDS);
    let ((first, client), second) = (site.serve_agents(&["helpdesk"]), site.serve());
    let run = client.open("helpdesk");
    in_parallel(32, |i| {
        (0..5).for_each(|_| drop(run.on([&first, &second][i % 2]).check("lookup_order", json!({}))))
    });
    // A checkpoint follows by itself, so even a crash leaves these events signed.
    let size = site.events().len().to_string();
    eventually("a checkpoint", || {
        (site.read("data/checkpoint").lines().nth(1) == Some(&size)).then_some(())
    });
    drop((first, second));
    let server = site.serve();
    assert_eq!(run.on(&server).events().len(), 161);
    site.run("audit verify --key data/log.vkey").says(0, "Signed by the key that you gave");
}

#[test]
fn a_backup_of_a_live_log_restores_as_a_visible_branch() {
    let site = Site::new(&format!("{REFUNDS}tools: {{lookup_order: {{risk: high}}}}"));
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let held = run.check("lookup_order", json!({}));
    server.client(&site.key("admin@example.com", "--admin")).decide(&held, "approve").expect(200);
    in_parallel(2, |i| match i {
        0 => site.run("backup copy").says(0, "Verified and copied"),
        _ => (0..50).for_each(|_| drop(run.check("issue_refund", json!({"amount": 1})))),
    });
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
    site.run("audit checkpoint").success();
    site.run("audit verify").success();
    assert_eq!(site.run("backup later --json").json()["size"], site.events().len());
    let on_backup = |line: &str| Output::of(&mut site.outsider(&format!("{line} --data copy")), "");
    on_backup("serve --listen 127.0.0.1:0").says(2, "this is a backup");
    site.run("restore copy").says(2, "already holds");

    let restored = Site::new(&site.read("doorward.yaml"));
    let branch = restored.run(&format!("restore {} --json", site.path("copy").display())).json();
    assert_eq!(text(&branch["key"]), restored.run("audit key").success().trim());
    restored.run("audit verify").says(0, "/restored-");
    Output::of(restored.command("audit verify").env("HOME", site.path("home")), "")
        .says(1, "--forget");
    // Keys and open runs go on, but the approval that was used after the backup is not good again.
    assert_eq!(run.on(&restored.serve()).check("lookup_order", json!({}))["verdict"], "hold");
}

#[test]
fn a_rotated_key_signs_beside_the_old_one_until_that_is_retired() {
    let site = Site::new(REFUNDS);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let (run, old) = (client.open("helpdesk"), site.run("audit key").success());
    let new = site.run("signing-key rotate").success();
    let accepted = || {
        run.check("lookup_order", json!({}));
        site.run("audit export -o bundle").success();
        [&old, &new]
            .map(|key| site.run(&format!("audit verify --bundle bundle --key {key}")).status)
    };
    assert_eq!(accepted(), [0, 0]);
    site.run("signing-key retire").says(0, new.trim());
    assert_eq!(accepted(), [1, 0]);
    run.check("lookup_order", json!({}));
    site.run(&format!("audit verify --key {new}")).says(0, "Intact");
}
