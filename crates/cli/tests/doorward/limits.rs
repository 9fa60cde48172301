//! Input past a limit gets a refusal that names it, and files are read however they were saved.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Output, REFUNDS, Server, Site, eventually};

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn to(server: &Server) -> Self {
        let stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends all of the request before it reads, as simple clients do. Gives the whole answer.
    fn exchange(&mut self, head: &str, body: &str) -> String {
        self.0
            .get_mut()
            .write_all(format!("{head}\r\nHost: test\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut answer = String::new();
        while !answer.ends_with("\r\n\r\n") && self.0.read_line(&mut answer).unwrap() > 0 {}
        let length = answer.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        self.0.by_ref().take(length).read_to_string(&mut answer).unwrap();
        answer
    }

    fn health(&mut self) -> String {
        self.exchange("GET /healthz HTTP/1.1", "")
    }
}

#[test]
fn a_request_that_is_refused_unread_keeps_its_connection() {
    let site = Site::new(REFUNDS);
    let (server, client) = site.serve_agents(&["helpdesk"]);
    let post = |path: &str, key: &str, length: usize| {
        format!("POST {path} HTTP/1.1\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}")
    };
    let (mut connection, body) = (Connection::to(&server), " ".repeat(33 << 20));
    for (path, key, code) in [
        ("/v1/runs", "wrong", "unauthenticated"),
        ("/v1/absent", &client.key, "not_found"),
        ("/v1/runs", &client.key, "body_too_large"),
    ] {
        assert!(connection.exchange(&post(path, key, body.len()), &body).contains(code), "{code}");
    }
    assert!(connection.health().starts_with("HTTP/1.1 200"));

    let unsent = post("/v1/runs", &client.key, 1 << 30) + "\r\nExpect: 100-continue";
    assert!(connection.exchange(&unsent, "").starts_with("HTTP/1.1 413"));
}

#[test]
fn a_long_head_is_refused() {
    let site = Site::new(REFUNDS);
    let server = site.serve();
    for (kib, status) in [(63, "HTTP/1.1 200"), (64, "HTTP/1.1 431")] {
        let head = format!("GET /healthz HTTP/1.1\r\nCookie: {}", "a".repeat(kib << 10));
        assert!(Connection::to(&server).exchange(&head, "").starts_with(status), "{kib}");
    }
}

#[test]
fn a_long_id_or_line_is_refused_at_the_tool_door() {
    let site = Site::new(REFUNDS);
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    for (bytes, status) in [(256, 200), (257, 400)] {
        let ping = json!({"jsonrpc": "2.0", "id": "a".repeat(bytes), "method": "ping"});
        client.post("/mcp", ping).expect(status);
    }
    let mut relay = site.outsider("mcp");
    relay.env("DOORWARD_URL", &client.url).env("DOORWARD_API_KEY", &client.key);
    Output::of(&mut relay, &"x".repeat(33 << 20)).says(0, "limited to 32 MiB");
}

#[test]
fn neither_strangers_nor_one_caller_take_every_connection() {
    let site = Site::new(REFUNDS);
    let [flooder, other] = ["a", "b"].map(|user| site.key(user, "--agent helpdesk"));
    let admin = site.key("admin", "--admin");
    let serve = site.command("serve --listen 127.0.0.1:0");
    let mut confined = Command::new("sh");
    confined.args(["-c", r#"ulimit -n 192 && exec "$0" "$@""#]).arg(serve.get_program());
    confined.args(serve.get_args()).current_dir(site.path("")).env_clear();
    let server = Server::start(
        confined.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?)))),
    );
    let connect = |key: &str| {
        let mut connection = Connection::to(&server);
        let head = format!("GET /v1/whoami HTTP/1.1\r\nAuthorization: Bearer {key}");
        (connection.exchange(&head, ""), connection)
    };

    // Each run's token counts against the key that opened the run.
    let tokens = [0, 1].map(|_| server.client(&flooder).open("helpdesk").client.key);
    let mut flood: Vec<_> = (0..32).map(|n| connect(&tokens[n % 2])).collect();
    let refusal = &flood[31].0;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("32 connections"), "{refusal}");
    let _strangers: Vec<_> = (0..100).map(|_| Connection::to(&server)).collect();

    assert!(connect(&other).0.starts_with("HTTP/1.1 200"));
    server.client(&admin).post("/v1/suspend", json!({"agent": "helpdesk"})).expect(200);
    assert!(server.log().contains("too many connections"));
    assert!(flood[0].1.health().starts_with("HTTP/1.1 200"));
    drop(flood);
    eventually("room", || connect(&flooder).0.contains("200 OK").then_some(()));
}

#[test]
fn a_policy_that_is_too_large_is_never_read_in_part() {
    let (grants, rules) = REFUNDS.split_once("rules:").unwrap();
    let comments = "# a comment\n".repeat(660_000);
    let site = Site::new(&format!("{grants}{comments}rules:{rules}").replace('\n', "\r\n"));
    site.run("check --agent helpdesk issue_refund {\"amount\":4000}").says(2, "larger than 8 MiB");
}

#[test]
fn endless_input_is_refused() {
    let site = Site::new(REFUNDS);
    site.run("init --from-mcp /dev/zero --policy new.yaml").says(2, "larger than 8 MiB");
    let mut check = site.command("check --agent helpdesk lookup_order -");
    Output::of(&mut check, &" ".repeat(33 << 20)).says(2, "larger than 32 MiB");
}

#[test]
fn a_secret_file_is_read_without_its_byte_order_mark() {
    let model = "models: {m: {api: openai, url: 'https://m.example/v1', key: {file: ключ.txt}}}";
    let site = Site::new(&format!("{REFUNDS}{model}"));
    site.write("ключ.txt", b"\xff\xfek\0e\0y\0");
    site.run("serve --listen 127.0.0.1:0").says(2, "ключ.txt: it is not saved as UTF-8");

    site.write("ключ.txt", "\u{feff}plain-words-as-a-key\r\n");
    let (_server, client) = site.serve_agents(&["helpdesk"]);
    let run = client.open("helpdesk");
    let text = json!({"kind": "text", "content": "a plain-words-as-a-key b"});
    assert_eq!(client.post(&run.path("inspect"), text).expect(200)["content"], "a [REDACTED] b");
}
