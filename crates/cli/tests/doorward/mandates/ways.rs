//! An agent that knows nothing of mandates, and does only what each answer tells it.

use std::process::Command;

use super::*;

/// The payee has a quote, which a command line has to survive.
fn payment() -> Value {
    json!({"amount": 45000, "toPayee": "The People's Revenue"})
}

/// Takes the first of each answer's `nextSteps`, and gives the number of requests that it took
/// after the refusal. `send` performs a step, and `call` makes the tool call.
fn follow(call: impl Fn(&Value) -> Value, send: impl Fn(&Value) -> Value) -> usize {
    let (mut args, mut requests) = (payment(), 0);
    let mut answer = call(&args);
    assert_eq!(answer["allowed"], false);
    while answer["status"] != "FULFILLED" {
        let step = answer["nextSteps"][0].to_string().replace("<reference>", "TXN-1");
        let step: Value = serde_json::from_str(&step).expect("a step");
        answer = match step["args"].as_object() {
            Some(more) => {
                args.as_object_mut().expect("arguments").extend(more.clone());
                call(&args)
            }
            None => send(&step),
        };
        requests += 1;
        assert!(requests <= 4, "{answer}");
    }
    requests
}

#[test]
fn over_http() {
    let desk = Desk::new("");
    let call = |args: &Value| desk.run.check("transfer_funds", args.clone());
    let send = |step: &Value| desk.agent.post(&text(&step["path"]), &step["body"]).expect(201);
    assert_eq!(follow(call, send), 3);

    let refusal = call(&payment());
    let (step, reason) = (&refusal["nextSteps"][0], text(&refusal["reason"]));
    assert!(reason.contains(&format!("POST /v1/mandates {}", step["body"])), "{reason}");
    assert!(reason.contains(&text(&step["command"])) && reason.contains("`mandateId`"), "{reason}");

    let page = |path| text(&desk.server.client("").get(path).expect(200));
    assert!(page("/llms-agent.txt").len() < 2000);
    assert!(page("/llms.txt").contains("mandate_mismatch"));
}

#[test]
fn on_the_command_line() {
    let desk = Desk::new("");
    let send = |step: &Value| {
        let line = format!(r#"doorward() {{ "$BINARY" "$@"; }}; {}"#, text(&step["command"]));
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).env("BINARY", env!("CARGO_BIN_EXE_doorward"));
        shell.env("DOORWARD_URL", &desk.agent.url).env("DOORWARD_API_KEY", &desk.agent.key);
        Output::of(&mut shell, "").json()
    };
    assert_eq!(follow(|args| desk.run.check("transfer_funds", args.clone()), send), 3);

    let run = |line: &str| desk.site.remote(&desk.agent, line);
    run("list-commands").says(0, "doorward receipt submit ID --data JSON");
    run("schema list").says(0, "ACH-PROC-v1");
    assert_eq!(
        run("schema get ACH-TXN-v1").json()["criteria"]["required"],
        json!(["amount", "payee"])
    );
    run("schema get TXN").says(2, "no such contract type");
    run("mandate create --type ACH-TXN-v1 --data {}").says(2, "A valid body looks like");
    let bare =
        run(r#"mandate create --type ACH-TXN-v1 --data {"amount":45000,"payee":"IRS"} --json"#);
    let id = text(&bare.json()["id"]);
    assert_eq!(desk.pay(&id), "allow");
    run(&format!(r#"receipt submit {id} --data {{"error":"declined"}}"#)).says(1, "FAILED");
    // The variable names the data folder, and is never taken for a mandate's data.
    desk.site.run("mandate create --type ACH-TXN-v1").says(2, "--data <JSON>");
}

#[test]
fn the_example_with_the_governance_toolkit_prints_what_its_page_says() {
    let file = |name: &str| repository("examples/agt-mandates").join(name);
    let read = |name| std::fs::read_to_string(file(name)).expect("the example");
    let site = Site::new(&read("doorward.yaml"));
    site.run("policy test").success();
    let (_server, agent) = site.serve_agents(&["treasurer"]);
    let mut python = Command::new(tool("agt/bin/python"));
    python
        .arg(file("agent.py"))
        .env("DOORWARD_URL", &agent.url)
        .env("DOORWARD_API_KEY", &agent.key);
    let printed = Output::of(&mut python, "").success();
    assert!(read("README.md").contains(&format!("```text\n{printed}```")), "{printed}");
}
