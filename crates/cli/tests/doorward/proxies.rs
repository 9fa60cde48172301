//! A proxy from the environment serves other machines, and never this one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use serde_json::json;

use crate::harness::*;
use crate::provider::Provider;

/// The variables for a proxy that refuses everything, and the head of each request that it got.
fn proxy() -> ([(&'static str, String); 4], mpsc::Receiver<String>) {
    let (listener, (sender, seen)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://user:pass@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let _ = sender.send(lines.take_while(|line| !line.is_empty()).collect());
            let _ = stream.write_all(b"HTTP/1.1 502 No\r\ncontent-length: 0\r\n\r\n");
        }
    });
    (["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, url.clone())), seen)
}

#[test]
fn loopback_is_reached_directly_and_other_hosts_through_the_proxy() {
    let ((variables, seen), provider) = (proxy(), Provider::start());
    let policy = REFUNDS.replace("{tools:", "{models: [m], tools:");
    let site =
        Site::new(&format!("{policy}models: {{m: {{api: openai, url: '{}/v1'}}}}", provider.url));
    let key = site.key(REQUESTER, "--agent helpdesk");
    let server = Server::start(site.command("serve --listen 127.0.0.1:0").envs(variables.clone()));
    let request = json!({"model": "m", "messages": [{"role": "user", "content": "hello"}]});
    server.client(&key).post("/v1/chat/completions", request).expect(200);

    let run = |mut command: Command, url: &str, input: &str| {
        command.envs(variables.clone()).env("DOORWARD_URL", url).env("DOORWARD_API_KEY", &key);
        Output::of(&mut command, input)
    };
    run(site.outsider("schema list"), &server.url.replace("127.0.0.1", "localhost"), "").success();
    let call = json!({"hook_event_name": "PreToolUse", "session_id": "1", "cwd": "/srv", "tool_name": "Bash", "tool_input": {}});
    run(site.outsider("hook claude-code"), &server.url, &call.to_string());
    site.run("audit --tool Bash").says(0, "deny");
    let mut python = Command::new("python3");
    python.arg("-B").env("PYTHONPATH", repository("sdk/python/src"));
    run(python, &server.url, "import doorward\ndoorward.create_client().open_run('helpdesk')")
        .success();
    assert_eq!(seen.try_recv().ok(), None);

    run(site.outsider("schema list"), "http://gate.invalid", "").says(2, "502");
    let head = seen.try_recv().unwrap();
    assert!(
        head.starts_with("GET http://gate.invalid/") && head.contains("dXNlcjpwYXNz"),
        "{head}"
    );
}
