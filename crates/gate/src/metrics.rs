//! What this node counts, for Prometheus.

use std::time::Duration;

use doorward_policy::Verdict;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) struct Metrics {
    registry: Registry,
    calls: [Counter; 3],
    commits: Histogram,
    events: Gauge,
    pub(crate) signed: Gauge,
    pub(crate) witnessed: Gauge,
    pub(crate) ready: Gauge,
    pub(crate) damaged: Gauge,
    pub(crate) clock_set_backs: Gauge,
    pub(crate) failed_notifications: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("doorward");
        let mut gauge = |name, help| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let events = gauge("ledger_events", "Events in the log at this node's last commit");
        let signed = gauge("checkpoint_events", "Events under this node's newest checkpoint");
        let witnessed = gauge(
            "witnessed_events",
            "Events under the newest checkpoint that every witness cosigned",
        );
        let clock_set_backs =
            gauge("clock_set_backs", "How often the log's time has been set back");
        let ready = gauge("ready", "1 while this node can record");
        let damaged = gauge(
            "ledger_damaged",
            "Whether damage was found, and no full verification has passed since",
        );

        let by_verdict = Family::<[(&str, &str); 1], Counter>::default();
        let calls = [Verdict::Allow, Verdict::Hold, Verdict::Deny]
            .map(|verdict| by_verdict.get_or_create(&[("verdict", verdict.as_str())]).clone());
        registry.register("calls", "Calls judged by this node", by_verdict);
        let commits = Histogram::new(exponential_buckets(0.000_125, 2.0, 16));
        registry.register("commit_seconds", "Time to settle and commit one batch", commits.clone());
        let failed_notifications = Counter::default();
        registry.register(
            "failed_notifications",
            "Attempts to notify that failed",
            failed_notifications.clone(),
        );
        Self {
            registry,
            calls,
            commits,
            events,
            signed,
            witnessed,
            ready,
            damaged,
            clock_set_backs,
            failed_notifications,
        }
    }

    pub(crate) fn judged(&self, verdict: Verdict) {
        self.calls[verdict as usize].inc();
    }

    pub(crate) fn committed(&self, size: u64, took: Duration) {
        self.events.set(size as i64);
        self.commits.observe(took.as_secs_f64());
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any write");
        text
    }
}
