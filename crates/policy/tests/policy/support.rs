//! Short ways to load a policy and to put calls to it.

use std::collections::HashMap;
use std::io::ErrorKind;

use chrono::{DateTime, Utc};
use doorward_policy::{
    Call, Decimal, History, Judgement, Kind, Lifetime, Mistakes, Objection, Person, Policy,
    RunFacts,
};
use doorward_value::json;

/// One agent, `bot`, that is granted every tool.
pub const OPEN: &str = "roles: {all: {tools: ['*']}}\nagents: {bot: {role: all}}\n";

/// The first file is the root.
pub fn load(files: &[(&str, &str)]) -> Result<Policy, Mistakes> {
    Policy::load(files[0].0, &mut |name| {
        let file = files.iter().find(|(listed, _)| *listed == name);
        file.map(|(_, text)| text.to_string()).ok_or_else(|| ErrorKind::NotFound.into())
    })
}

/// Every mistake in a single file, as its author sees them.
pub fn mistakes(text: &str) -> String {
    load(&[("doorward.yaml", text)]).expect_err("the policy loaded").to_string()
}

pub fn time(text: &str) -> DateTime<Utc> {
    text.parse().expect("an RFC 3339 time")
}

/// A gate in memory, whose caller a test may change between calls.
pub struct Gate {
    pub policy: Policy,
    pub agent: &'static str,
    pub person: Person,
    pub run: RunFacts,
    pub history: History,
    pub now: DateTime<Utc>,
    pub totals: HashMap<(Option<String>, String), Decimal>,
}

impl Gate {
    pub fn new(text: &str) -> Self {
        Self::of(&[("doorward.yaml", text)])
    }

    pub fn open(sections: &str) -> Self {
        Self::new(&format!("{OPEN}{sections}"))
    }

    pub fn of(files: &[(&str, &str)]) -> Self {
        Self {
            policy: load(files).unwrap_or_else(|mistakes| panic!("{mistakes}")),
            agent: "bot",
            person: Person { name: "ana@example.com".into(), ..Person::default() },
            run: RunFacts { id: "run-1".into(), root: "run-1".into(), ..RunFacts::default() },
            history: History::default(),
            now: time("2027-01-15T10:30:20Z"),
            totals: HashMap::new(),
        }
    }

    pub fn acting_as(&mut self, agent: &'static str) -> &mut Self {
        self.agent = agent;
        self
    }

    pub fn in_run(&mut self, id: &str) -> &mut Self {
        self.run = RunFacts { id: id.into(), root: id.into(), ..RunFacts::default() };
        self
    }

    pub fn judge(&self, kind: Kind, name: &str, args: &str) -> Judgement {
        let args = &json::parse(args.as_bytes()).expect("the arguments are JSON");
        let Self { agent, person, run, history, now, .. } = self;
        self.policy.judge(&Call { kind, name, args, agent, person, run, history, now: *now })
    }

    /// Judges, settles, and keeps the totals of an allowed call.
    pub fn attempt(&mut self, kind: Kind, name: &str, args: &str) -> Option<Objection> {
        let judgement = self.judge(kind, name, args);
        let place = |counter: &doorward_policy::Counter| {
            let tree = (counter.lifetime == Lifetime::Run).then(|| self.run.root.clone());
            (tree, counter.key.clone())
        };
        let announced = judgement.counters(self.now);
        let settlement = judgement.settle(self.now, &mut |counter| {
            assert!(announced.contains(counter), "{counter:?} was not announced");
            self.totals.get(&place(counter)).copied().unwrap_or_default()
        });
        let objection = settlement.denial.or_else(|| Some(judgement.approvals.first()?.hold()));
        if objection.is_none() {
            self.totals
                .extend(settlement.writes.iter().map(|(counter, total)| (place(counter), *total)));
        }
        objection
    }

    /// `allow`, or the code of the objection.
    pub fn code(&mut self, kind: Kind, name: &str, args: &str) -> String {
        self.attempt(kind, name, args)
            .map_or("allow".into(), |objection| objection.code.to_string())
    }

    pub fn call(&mut self, tool: &str, args: &str) -> String {
        self.code(Kind::Tool, tool, args)
    }

    pub fn objection(&mut self, tool: &str, args: &str) -> Objection {
        self.attempt(Kind::Tool, tool, args).expect("the call was allowed")
    }
}
