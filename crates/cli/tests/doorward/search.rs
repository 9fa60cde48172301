//! A search by the index finds what a plain pass finds, and reads little of the log.

use std::sync::Arc;

use doorward_audit::{Audit, EventFilter};
use doorward_gate::{Brief, CallRequest, Caller, Gate, Installation, Record, WantedTerms, visit};
use doorward_ledger::Erasure;
use doorward_policy::{Kind, Policy, Source, Sources};
use rand::prelude::*;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::*;

/// The index covers whole spans of this many events.
const SPAN: u64 = 1 << 14;
const WORKERS: u64 = 200;

async fn filled(site: &Site) -> Arc<Gate> {
    let installation = match &site.database {
        Some(url) => Installation::on_postgres(url, |_| site.path("data")).unwrap(),
        None => Installation::in_folder(site.path("data")),
    };
    let (gate, caller) = (Gate::open(installation).await.unwrap(), Caller::operator(REQUESTER));
    let files = vec![Source { name: "doorward.yaml".into(), text: REFUNDS.into() }];
    gate.policies.apply(&caller, Policy::compile(&Sources { files }).unwrap()).await.unwrap();
    let mut workers = tokio::task::JoinSet::new();
    for worker in 0..WORKERS {
        let (gate, caller) = (gate.clone(), caller.clone());
        workers.spawn(async move {
            let brief = Brief { label: Some(format!("Ticket {worker}")), ..Brief::default() };
            let (run, _) = gate.runs.open(&caller, brief, None).await.unwrap();
            let mut random = StdRng::seed_from_u64(worker);
            for call in 0..SPAN / WORKERS + 5 {
                let customer = format!("c\"{}", random.random_range(0..4000));
                let amount = random.random_range(0..1005);
                let amount = [format!("{amount}"), format!("{amount}.0")].choose(&mut random).cloned();
                let mut args = json!({"to": {"customer": customer}, "amount": amount.unwrap().parse::<Value>().unwrap()});
                if (worker, call) == (0, 40) {
                    args["note"] = json!(["once", true]);
                }
                let name = if call % 9 == 0 { "lookup_order@2" } else { "issue_refund" };
                let (args, agent) = (&args.into(), Some("helpdesk"));
                let call = CallRequest { kind: Kind::Tool, name, args, agent, idempotency_key: None };
                gate.calls.check(&caller, &run, call).await.unwrap();
            }
        });
    }
    workers.join_all().await;
    gate
}

fn everything(audit: &Audit) -> Vec<Record> {
    let mut all = Vec::new();
    let keep = |entry: doorward_ledger::Entry| {
        all.push(Record::new(&entry)?);
        Ok(std::ops::ControlFlow::Continue(()))
    };
    audit.store.with(|connection| visit(connection, 0..u64::MAX, keep)).unwrap();
    all
}

/// Each filter must find its events, in pages and in both directions.
fn assert_finds(audit: &Audit, expected: &[(EventFilter, Vec<u64>)]) {
    for (filter, expected) in expected {
        for newest_first in [false, true] {
            let limit = Some(expected.len() / 3 + 1);
            let (mut filter, mut found) =
                (EventFilter { newest_first, limit, ..filter.clone() }, Vec::new());
            loop {
                let page = audit.search(&filter).unwrap();
                found.extend(page.events.iter().map(|record| record.event.seq));
                filter.from = Some(page.next);
                if !page.more {
                    break;
                }
            }
            if newest_first {
                found.reverse();
            }
            assert_eq!(&found, expected, "{filter:?}");
        }
    }
}

/// How many events of the first span a search for an argument has to read.
fn read_for(audit: &Audit, value: &str) -> u64 {
    let wanted = WantedTerms::in_arguments(value);
    let stretches = audit.store.with_tiers(|it| audit.look_up(it, 0..SPAN, &wanted)).unwrap();
    stretches.iter().map(|stretch| stretch.end - stretch.start).sum()
}

#[test]
fn the_index_narrows_a_search_hides_nothing_and_forgets_what_is_erased() {
    let (site, runtime, operator) =
        (Site::new(REFUNDS), Runtime::new().unwrap(), Caller::operator("admin"));
    let gate = runtime.block_on(filled(&site));
    let (audit, index) =
        (Audit::of(&gate), || runtime.block_on(gate.housekeeping.index_events()).unwrap());
    let all = everything(&audit);
    let filters = [
        json!({"arg": "to.customer=c\"17"}),
        json!({"arg": "7e2"}),
        json!({"arg": "true", "tool": "issue_refund"}),
        json!({"rule": "block_big_refunds", "verdict": "deny"}),
        json!({"where": "args.amount in [5, 1004.00] && tool == 'lookup_order' || args.note[0] == 'once'"}),
        json!({"where": "args.to.customer == 'c\"29' && args.amount != 3", "since": all[3000].event.time}),
        json!({"find": "TICKET 17 lookup", "type": "call"}),
        json!({"find": "$1,003"}),
        json!({"type": "log_created,policy_applied"}),
    ];
    let expected = filters.map(|filter| {
        let filter: EventFilter = serde_json::from_value(filter).unwrap();
        let seqs: Vec<_> = {
            let mut admits = filter.in_order();
            all.iter().filter(|it| admits(it)).map(|it| it.event.seq).collect()
        };
        assert!(!seqs.is_empty(), "{filter:?}");
        (filter, seqs)
    });
    let once = expected[2].1[0];
    assert_eq!(read_for(&audit, "once"), SPAN);
    index();
    assert_eq!(read_for(&audit, "once"), 64);
    assert_finds(&audit, &expected);

    // One who can write to the database can make a search slow, or make it fail.
    site.sql("CREATE TABLE kept AS SELECT * FROM {state} WHERE key LIKE 'search/%'");
    site.sql("UPDATE {state} SET value = (SELECT value FROM kept ORDER BY key DESC LIMIT 1) WHERE key LIKE 'search/%'");
    site.run("audit --arg once").says(1, "the search index was altered");
    site.sql("DELETE FROM {state} WHERE key LIKE 'search/%'");
    assert_eq!(site.run("audit --arg once --json").json()["seq"], once);
    site.sql("INSERT INTO {state} SELECT * FROM kept");

    runtime.block_on(gate.erasures.erase(&operator, vec![Erasure::Event(once)], true)).unwrap();
    assert_eq!(crate::archive::rows(&site, "state", "key LIKE 'search/%'"), 0);
    index();
    assert_eq!((read_for(&audit, "once"), read_for(&audit, "c\"17") > 0), (0, true));

    let archive = |before| {
        let to = site.path("old").to_str().unwrap().parse().unwrap();
        runtime.block_on(gate.archiver.archive(&operator, before, to)).unwrap();
    };
    let expected = expected
        .map(|(filter, seqs)| (filter, seqs.into_iter().filter(|&it| it != once).collect()));
    archive(all[9000].event.time);
    assert_finds(&audit, &expected);
    archive(chrono::Utc::now());
    assert_eq!(crate::archive::rows(&site, "state", "key LIKE 'search/%'"), 0);
    assert_eq!(read_for(&audit, "once"), 0);

    assert!((1..SPAN / 2).contains(&read_for(&audit, "c\"17")));
    for &seq in &expected[0].1 {
        runtime.block_on(gate.erasures.erase(&operator, vec![Erasure::Event(seq)], false)).unwrap();
    }
    assert_eq!(read_for(&audit, "c\"17"), 0);
    site.run("audit verify").says(0, "Intact");
}

#[test]
fn a_condition_searches_a_database_a_server_and_a_bundle_alike() {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let (run, admin) =
        (client.open("helpdesk"), server.client(&site.key("admin@example.com", "--admin")));
    for args in
        [json!({"amount": 50}), json!({"amount": 500.5}), json!({"amount": 5000}), json!({})]
    {
        run.check("issue_refund", args);
    }
    site.run("audit export -o bundle").success();
    let search = "audit --json --where args.amount>100&&verdict=='allow'";
    let offline = Output::of(
        &mut site.outsider(&format!("{search} --bundle bundle --key data/log.vkey")),
        "",
    );
    for found in [site.run(search), site.remote(&admin, search), offline] {
        assert_eq!(found.json()["payload"]["args"], json!({"amount": 500.5}));
    }
    let newest =
        admin.get("/v1/events?where=has(args.amount)&newestFirst=true&limit=1").expect(200);
    assert_eq!((&newest["events"][0]["verdict"], &newest["more"]), (&json!("deny"), &json!(true)));
    site.run("audit --where verdikt=='deny'").says(2, "did you mean `verdict`");
    admin.get("/v1/events?where=args.amount%3E").expect(400);
}
