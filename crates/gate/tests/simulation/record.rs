//! What must hold of the log at the end.

use std::ops::ControlFlow;

use doorward_audit::{Audit, EventFilter, Expectations};
use doorward_gate::{Gate, visit};
use doorward_ledger::{Event, EventType, Item, Scope};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub fn events(gate: &Gate) -> Vec<Event> {
    let mut events = Vec::new();
    let read = gate.reader().store.with(|connection| {
        let size = connection.head()?.size;
        visit(connection, 0..size, |entry| {
            events.push(entry.event().unwrap());
            Ok(ControlFlow::Continue(()))
        })
    });
    read.map(|()| events).unwrap()
}

/// `calls` are the answers that the model gave.
pub async fn check(gate: &Gate, calls: &[&str], random: &mut StdRng) {
    gate.checkpoints.sign().await.unwrap();
    let (audit, events) = (Audit::of(gate), events(gate));
    let proven = audit.verify(&Scope::All, &Expectations::default(), |_| Ok(())).unwrap();
    assert!(proven.state && proven.size == events.len() as u64);

    let recorded = events.iter().filter(|event| event.r#type == EventType::Call);
    let mut recorded: Vec<_> =
        recorded.map(|it| it.code.map_or("allow", |it| it.as_str())).collect();
    let mut calls = calls.to_vec();
    recorded.sort_unstable();
    calls.sort_unstable();
    assert_eq!(recorded, calls);

    for pair in events.windows(2) {
        let is_set_back = pair[1].r#type == EventType::ClockSetBack;
        assert!(pair[1].time >= pair[0].time || is_set_back, "time fell at {}", pair[1].seq);
        assert_eq!(pair[1].epoch, pair[0].epoch + u64::from(is_set_back));
    }

    let mut bounds = [(); 2].map(|()| events.choose(random).unwrap().time);
    bounds.sort();
    let (since, until) = (Some(bounds[0]), Some(bounds[1]).filter(|&until| until > bounds[0]));
    let is_within = |it: &&Event| Some(it.time) >= since && until.is_none_or(|end| it.time < end);
    let within: Vec<_> = events.iter().filter(is_within).map(|event| event.seq).collect();
    let filter = EventFilter { since, until, limit: Some(1000), ..EventFilter::default() };
    let found = audit.search(&filter).unwrap().events;
    assert_eq!(found.iter().map(|record| record.event.seq).collect::<Vec<_>>(), within);

    let mut exported = Vec::new();
    let scope = Scope::Time { since, until };
    let keep = |item: &Item| {
        if let Item::Event { entry, cited: false } = item {
            exported.push(entry.seq);
        }
        Ok(())
    };
    audit.verify(&scope, &Expectations::default(), keep).unwrap();
    assert!(within.iter().all(|seq| exported.contains(seq)));
}
