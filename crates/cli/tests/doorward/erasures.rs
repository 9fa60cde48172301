//! An erasure that is on record gets finished, and neither it nor a long read holds up calls.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

#[test]
fn an_interrupted_erasure_is_not_intact_and_a_start_finishes_it() {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    run.check("lookup_order", json!({"customer": "to-be-forgotten"}));
    server.stop();
    for what in [format!("--run {}", run.id), format!("--person {REQUESTER}")] {
        // As if it had stopped once it was on record, in a release that keeps no list of erasures.
        site.sql("CREATE TABLE kept AS SELECT seq, payload FROM {events}");
        site.run(&format!("audit erase {what}")).says(0, "Erased 2 payloads");
        let put_back =
            "UPDATE {events} SET payload = (SELECT payload FROM kept WHERE kept.seq = {events}.seq)
            WHERE seq IN (SELECT seq FROM kept)";
        site.sql(put_back);
        site.run("audit verify").says(2, "is not finished");
        site.run("audit export").says(2, "is not finished");

        let server = site.serve();
        eventually("the erasure", || {
            site.command("audit verify").output().unwrap().status.success().then_some(())
        });
        server.stop();
        assert!(!site.run("audit export").success().contains("to-be-forgotten"));
        site.sql(&format!("{put_back}; DROP TABLE kept"));
    }
}

#[test]
fn a_stalled_export_holds_up_neither_calls_nor_an_erasure_nor_the_write_ahead_log() {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let admin = server.client(&site.key("admin@example.com", "--admin"));
    let run = client.open("helpdesk");
    for _ in 0..8 {
        run.check("lookup_order", json!({"text": "x".repeat(200_000)}));
    }
    let mut export = site.command("audit export");
    let mut export = export.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    export.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let erased = admin.post("/v1/audit/erase", json!({"of": {"run": run.id}})).expect(200);
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
    // On SQLite a purge empties the write-ahead log, which it cannot do while a snapshot is open.
    let is_embedded = site.database.is_none();
    assert_eq!(erased, json!({"erased": 9, "purged": is_embedded}));

    let ended = export.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(said.contains("erased while the log was being read"), is_embedded, "{said}");
    assert_eq!(ended.status.success(), !is_embedded);
    site.run("audit verify").success();
}
