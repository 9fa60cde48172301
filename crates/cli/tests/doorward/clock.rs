//! A wrong clock, on real processes.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::harness::*;

const POLICY: &str = "
roles: {payer: {tools: [pay, wire]}}
agents: {payer: {role: payer}}
rules:
  - {name: monthly, tools: [pay], limit: {max: 1, per: month}}
  - {name: wires, tools: [wire], action: require_approval}
";
const YEAR: i64 = 365 * 24 * 3600;

fn is_true(time: &Value) -> bool {
    (text(time).parse::<DateTime<Utc>>().unwrap() - Utc::now()).abs() < TimeDelta::hours(2)
}

fn serve_by(site: &Site, offset: i64) -> Server {
    Server::start(with_clock(&mut site.command("serve --listen 127.0.0.1:0"), offset))
}

#[test]
fn one_command_with_a_clock_ahead_dates_only_its_own_event() {
    let site = Site::on(None, POLICY);
    let (server, agent) = site.serve_agents(&["payer"]);
    let admin = server.client(&site.key("admin@example.com", "--admin"));
    let run = agent.open("payer");
    let create = &mut site.command("key create --user early@example.com");
    Output::of(with_clock(create, YEAR), "").success();

    let held = run.check("wire", json!({}));
    assert!(is_true(&admin.decide(&held, "approve").expect(200)["expires"]));
    let events = site.events();
    let wrong = events.iter().position(|event| !is_true(&event["time"])).unwrap();
    assert_eq!(events[wrong + 1]["type"], "clock_set_back");
    assert!(text(&events[wrong + 1]["detail"]["from"]) >= text(&events[wrong]["time"]));
    assert!(events[wrong + 1..].iter().all(|it| is_true(&it["time"]) && it["epoch"] == 1));
    site.run("audit verify").says(0, "was set back 1 time");
    let metrics = admin.request(reqwest::Method::GET, "/metrics").send().unwrap().text().unwrap();
    assert!(metrics.contains("doorward_clock_set_backs 1"), "{metrics}");

    let soon = (Utc::now() + TimeDelta::hours(1)).format("%FT%TZ");
    let found = |query| admin.get(&format!("/v1/events?{query}")).expect(200)["events"].take();
    assert_eq!(found(format!("until={soon}")).as_array().unwrap().len(), events.len() - 1);
    assert_eq!(found(format!("since={soon}")).as_array().unwrap().len(), 1);
    for bound in ["--since", "--until"] {
        site.run(&format!("audit export {bound} {soon} -o bundle{bound}")).success();
        site.run(&format!("audit verify --bundle bundle{bound} --key data/log.vkey"))
            .says(0, "Intact");
    }
}

#[test]
fn a_node_that_is_briefly_a_year_ahead_ends_nothing() {
    let site = Site::on(None, POLICY);
    let (server, agent) = site.serve_agents(&["payer"]);
    let run = agent.open("payer");
    let held = run.check("wire", json!({}));
    assert_eq!(run.verdict("pay", json!({})), "allow");
    drop(server);

    let ahead = serve_by(&site, YEAR);
    ahead.client(&agent.key).open("payer");
    std::thread::sleep(std::time::Duration::from_millis(600));
    ahead.stop();

    let server = site.serve();
    assert_eq!(run.on(&server).verdict("pay", json!({})), "deny limit_quota");
    assert_eq!(run.on(&server).check("wire", json!({}))["approvalId"], held["approvalId"]);
    site.run("audit erase --older-than 1ms").success();
    site.run("audit verify").says(0, "was set back");
}

#[test]
fn on_postgres_a_node_far_from_the_databases_time_does_not_write() {
    let Some(cluster) = postgres() else { return };
    let site = Site::on(Some(&cluster), POLICY);
    site.set_clock(0);
    let (server, agent) = site.serve_agents(&["payer"]);
    let (run, before) = (agent.open("payer"), site.events().len());
    for (offset, way) in [(YEAR, "ahead of"), (-60, "behind")] {
        site.set_clock(offset);
        run.client.post(&run.path("check"), json!({"tool": "pay"})).expect(503);
        server.client("").get("/healthz").expect(503);
        site.run("key create --user early@example.com").says(2, way);
    }
    assert!(server.log().contains("ahead of the database server"));
    site.set_clock(25);
    assert_eq!(run.verdict("pay", json!({})), "allow");
    site.set_clock(-25);
    assert_eq!(run.verdict("pay", json!({})), "deny limit_quota");
    server.client("").get("/healthz").expect(200);
    assert_eq!(site.events().len(), before + 2);
}
