//! Reads a job that `workloads/decision.py` wrote, and prints the microseconds that a decision takes.
//! Requests are built beforehand, so only the decision is timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use cedar_policy::{
    Authorizer, Context, Decision, Entities, PolicySet, Request, RestrictedExpression,
};
use doorward_policy::{Call, History, Kind, Person, Policy, RunFacts};
use doorward_value::Value;
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
struct Job {
    engine: Engine,
    policy: String,
    agent: String,
    calls: Vec<Case>,
    seconds: u64,
}

#[derive(Deserialize)]
enum Engine {
    Doorward,
    Cedar,
}

#[derive(Deserialize)]
struct Case {
    tool: String,
    args: Value,
    verdict: String,
}

fn main() -> Result<()> {
    let file = std::env::args().nth(1).context("run this through bench/run")?;
    let job: Job = serde_json::from_slice(&std::fs::read(file)?)?;
    let microseconds = match job.engine {
        Engine::Doorward => doorward(&job)?,
        Engine::Cedar => cedar(&job)?,
    };
    println!("{microseconds}");
    Ok(())
}

fn doorward(job: &Job) -> Result<f64> {
    let policy = Policy::load("doorward.yaml", &mut |_| Ok(job.policy.clone()))
        .map_err(|mistakes| anyhow!("{mistakes}"))?;
    let (person, run, history) = (Person::default(), RunFacts::default(), History::default());
    let calls = job.calls.iter().map(|case| Call {
        kind: Kind::Tool,
        name: &case.tool,
        args: &case.args,
        agent: &job.agent,
        person: &person,
        run: &run,
        history: &history,
        now: Default::default(),
    });
    time(job, &calls.collect::<Vec<_>>(), |call| black_box(policy.judge(call)).denial.is_none())
}

fn cedar(job: &Job) -> Result<f64> {
    let policies: PolicySet = job.policy.parse()?;
    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    let requests = job.calls.iter().map(|case| {
        let amount = case.args["amount"].as_i64().context("a call has no amount")?;
        Ok(Request::new(
            format!(r#"Agent::"{}""#, job.agent).parse()?,
            format!(r#"Action::"{}""#, case.tool).parse()?,
            r#"Gate::"gate""#.parse()?,
            Context::from_pairs([("amount".into(), RestrictedExpression::new_long(amount))])?,
            None,
        )?)
    });
    time(job, &requests.collect::<Result<Vec<_>>>()?, |request| {
        let response = authorizer.is_authorized(request, &policies, &entities);
        black_box(response).decision() == Decision::Allow
    })
}

fn time<R>(job: &Job, requests: &[R], allows: impl Fn(&R) -> bool) -> Result<f64> {
    for (request, case) in requests.iter().zip(&job.calls) {
        ensure!(allows(request) == (case.verdict == "allow"), "a wrong verdict on {}", case.tool);
    }
    let (start, mut decisions) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(job.seconds) {
        for request in requests {
            black_box(allows(black_box(request)));
        }
        decisions += requests.len();
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / decisions as f64)
}
