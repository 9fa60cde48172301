//! Counts and sums, by key and by window.

use doorward_policy::{Decimal, Kind, Lifetime};
use doorward_value::json;

use crate::support::{Gate, time};

fn limited(limit: &str) -> Gate {
    Gate::new(&format!(
        "roles: {{r: {{tools: ['*']}}, s: {{tools: ['*']}}}}
agents: {{bot: {{role: r}}, twin: {{role: r}}, other: {{role: s}}}}
rules: [{{name: cap, tools: [pay], limit: {limit}}}]"
    ))
}

fn pay(gate: &mut Gate, amount: &str) -> String {
    gate.call("pay", &format!(r#"{{"amount": {amount}}}"#))
}

#[test]
fn sums_are_exact_and_may_reach_the_maximum() {
    let mut gate = limited("{sum: args.amount, max: 0.3, per: day}");
    let codes = ["0.1", "0.3", "2e-1", "0.0000000000000000000001", "0"].map(|n| pay(&mut gate, n));
    assert_eq!(codes, ["allow", "limit_quota", "allow", "limit_quota", "allow"]);
}

#[test]
fn an_amount_that_is_not_a_plain_sum_denies_and_charges_nothing() {
    let mut gate = limited("{sum: args.amount, max: 5000, per: day}");
    for amount in ["-5000", "-1e-40", "1e30"] {
        assert_eq!(pay(&mut gate, amount), "limit_quota", "{amount}");
    }
    // The last would fit a total of its own, but leave no room for anyone else's digits.
    for amount in [r#""40""#, "null", "true", "[1]", "1e-40", "1e999999", "1e-28"] {
        assert_eq!(pay(&mut gate, amount), "limit_quota_unreadable", "{amount}");
    }
    assert_eq!(gate.call("pay", "{}"), "limit_quota_unreadable");
    assert!(gate.totals.is_empty());
}

#[test]
fn a_count_per_run_starts_again_in_a_new_run() {
    let mut gate = limited("{max: 2, per: run}");
    assert_eq!([(); 3].map(|()| gate.call("pay", "{}")), ["allow", "allow", "limit_invocations"]);
    assert_eq!(gate.in_run("run-2").call("pay", "{}"), "allow");
}

#[test]
fn windows_follow_the_utc_calendar() {
    for (per, end) in [
        ("minute", "2027-01-15T10:31:00Z"),
        ("hour", "2027-01-15T11:00:00Z"),
        ("day", "2027-01-16T00:00:00Z"),
        ("month", "2027-02-01T00:00:00Z"),
    ] {
        let mut gate = limited(&format!("{{max: 1, per: {per}}}"));
        let counters = gate.judge(Kind::Tool, "pay", "{}").counters(gate.now);
        assert_eq!(counters[0].lifetime, Lifetime::Until(time(end)));
        assert_eq!(gate.call("pay", "{}"), "allow");
        gate.now = time(end) - chrono::TimeDelta::nanoseconds(1);
        assert_eq!(gate.call("pay", "{}"), "limit_quota", "{per}");
        gate.now = time(end);
        assert_eq!(gate.call("pay", "{}"), "allow", "{per}");
    }
}

#[test]
fn by_says_who_shares_a_total() {
    for (by, twin, other) in [
        ("agent", true, true),
        ("role", false, true),
        ("person", false, false),
        ("all", false, false),
    ] {
        let mut gate = limited(&format!("{{max: 1, per: ever, by: {by}}}"));
        assert_eq!(gate.call("pay", "{}"), "allow");
        let allowed =
            ["twin", "other"].map(|agent| gate.acting_as(agent).call("pay", "{}") == "allow");
        assert_eq!(allowed, [twin, other], "{by}");
    }
}

#[test]
fn by_an_expression_keeps_customers_apart() {
    let mut gate = limited("{max: 1, per: ever, by: run.context.customer}");
    assert_eq!(gate.call("pay", "{}"), "limit_quota_unreadable");
    let codes = [json!(7), json!("acme"), json!("7")].map(|customer| {
        gate.run.context.insert("customer", customer);
        gate.call("pay", "{}")
    });
    assert_eq!(codes, ["allow", "allow", "limit_quota"]);
}

#[test]
fn totals_follow_the_rules_name() {
    let mut before = limited("{sum: args.amount, max: 100, per: day}");
    assert_eq!(pay(&mut before, "100"), "allow");
    let mut after =
        Gate { totals: before.totals, ..limited("{sum: args.amount, max: 150, per: day}") };
    assert_eq!(["51", "50"].map(|n| pay(&mut after, n)), ["limit_quota", "allow"]);
}

#[test]
fn when_narrows_a_limit_and_a_denial_charges_none() {
    let mut gate = Gate::open(
        "rules:
  - {name: a_all, limit: {max: 2, per: day}}
  - {name: b_large, when: args.amount > 10, limit: {max: 1, per: day}}",
    );
    let codes = ["50", "50", "5", "5"].map(|n| pay(&mut gate, n));
    assert_eq!(codes, ["allow", "limit_quota", "allow", "limit_quota"]);
}

#[test]
fn an_observed_limit_keeps_counting_past_its_maximum() {
    let gate = Gate::open("rules: [{name: cap, mode: observe, limit: {max: 1, per: day}}]");
    let settlement = gate.judge(Kind::Tool, "pay", "{}").settle(gate.now, &mut |_| Decimal::ONE);
    assert_eq!((settlement.denial, settlement.writes[0].1), (None, Decimal::TWO));
    assert_eq!(settlement.observed.unwrap().code.as_str(), "limit_quota");
}
