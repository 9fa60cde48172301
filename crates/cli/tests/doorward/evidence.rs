//! What an outsider can establish from files: bundles, searches, witnesses and erasure.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

/// A payment that was held in one run, approved, and made in another, among other people's work.
struct Books {
    site: Site,
    server: Server,
    asking: Run,
    paying: Run,
    unrelated: Run,
}

impl Books {
    fn new() -> Self {
        let site = Site::new(&format!(
            "{REFUNDS}  - {{name: second_look, tools: [issue_refund], action: require_approval}}"
        ));
        let (server, client) = site.serve_agents(&["helpdesk"]);
        let unrelated =
            server.client(&site.key("other@example.com", "--agent other")).open("other");
        let (asking, payment) =
            (client.open("helpdesk"), json!({"amount": 250, "to": {"name": "payee-17"}}));
        let held = asking.check("issue_refund", payment.clone());
        unrelated.check("lookup_order", json!({"order": "order-of-another"}));
        server
            .client(&site.key("approver@example.com", "--admin"))
            .decide(&held, "approve")
            .expect(200);
        std::thread::sleep(std::time::Duration::from_millis(5));
        let paying =
            client.open_with(json!({"agent": "helpdesk", "label": "label-of-the-payment"}));
        paying.record(&paying.check("issue_refund", payment), json!("receipt-9")).expect(200);
        unrelated.check("delete_order", json!({}));
        paying.close();
        site.write("key", site.run("audit key").success());
        Self { site, server, asking, paying, unrelated }
    }

    fn export(&self, options: &str) -> String {
        self.site.run(&format!("audit export -o bundle {options}")).success();
        self.site.read("bundle")
    }

    /// Runs a command that knows only the bundle and the key.
    fn outsider(&self, line: &str) -> Output {
        Output::of(&mut self.site.outsider(&format!("{line} --bundle bundle --key key")), "")
    }
}

#[test]
fn a_bundle_shows_who_approved_a_payment_and_under_which_policy() {
    let books = Books::new();
    let bundle = books.export(&books.paying.id);
    assert!(!bundle.contains("other@example.com") && !bundle.contains("order-of-another"));
    books.outsider("audit verify").says(0, "1 closed and complete");
    books
        .outsider(&format!("investigate --run {}", books.paying.id))
        .says(0, "approved by approver@example.com");
    books
        .outsider("audit --person approver@example.com --events")
        .says(0, "approved issue_refund \"as discussed\"");
    books
        .outsider(&format!("audit policy {}", text(&books.paying.events()[1]["policy"])))
        .says(0, "second_look");
    books.outsider("audit").says(0, "label-of-the-payment");
    books.outsider(&format!("audit verify {}", books.asking.id)).says(2, "does not hold");

    Output::of(&mut books.site.outsider("audit verify --bundle bundle"), "").says(2, "--key");
    books.site.write("key", Books::new().site.read("key"));
    books.outsider("audit verify").says(1, "not signed by the key");
}

#[test]
fn an_argument_is_compared_or_the_search_is_refused() {
    let site = Site::new(REFUNDS);
    let (key, server) = (site.key("admin@example.com", "--admin"), site.serve());
    let (admin, line) = (server.client(&key), "audit --json --arg amount>10000");
    for amount in [10_000, 10_001] {
        admin.open("helpdesk").check("issue_refund", json!({"amount": amount}));
    }
    for found in [site.run(line), site.remote(&admin, line)] {
        assert_eq!(found.json()["payload"]["args"]["amount"], 10_001);
    }
    site.run("audit --arg amount>10k").says(2, "NAME>NUMBER");
    admin.get("/v1/events?arg=amount%3E10k").expect(400);
}

#[test]
fn exporting_what_does_not_exist_is_an_error() {
    let books = Books::new();
    books
        .site
        .run("audit export -o bundle 0194b000-0000-7000-8000-000000000000")
        .says(2, "no such run");
    books.site.run("audit export -o bundle --until 2020-01-01").says(2, "no such events");
    assert!(!books.site.path("bundle").exists());
}

#[test]
fn a_time_range_brings_each_of_its_runs_whole() {
    let books = Books::new();
    books.export(&format!("--since {}", text(&books.paying.events()[0]["time"])));
    books.outsider("audit verify").says(0, "2 runs");
    books.outsider(&format!("audit {}", books.unrelated.id)).says(0, "order-of-another");
    books.outsider(&format!("audit {}", books.asking.id)).says(2, "does not hold");
}

#[test]
fn any_change_to_a_bundle_fails_verification() {
    let books = Books::new();
    let mut random = StdRng::seed_from_u64(9);
    for scope in ["", &books.paying.id, "--since 1h"] {
        let bundle = books.export(scope);
        for case in 0..50 {
            let mut lines: Vec<Vec<u8>> = bundle.lines().map(|line| line.into()).collect();
            let (at, other) =
                (random.random_range(0..lines.len() - 1), random.random_range(0..lines.len()));
            let byte = random.random_range(0..lines[other].len());
            match case % 7 {
                0 => drop(lines.remove(other)),
                1 => lines.swap(at, at + 1),
                2 => lines.insert(other, lines[at].clone()),
                3 => lines.truncate(other),
                4 => drop(lines[other].remove(byte)),
                5 => lines[other].insert(byte, *b" 0a\"".choose(&mut random).unwrap()),
                _ => lines[other][byte] ^= 1 << random.random_range(0..8),
            }
            books.site.write("bundle", lines.join(&b'\n'));
            books.outsider("audit verify").says(1, "DAMAGED");
        }
        books.site.write("bundle", format!("\u{feff}{}\r\n", bundle.replace('\n', "\r\n")));
        books.outsider("audit verify").says(0, "Intact");
    }
}

#[test]
fn a_bundle_is_held_to_an_earlier_checkpoint() {
    let books = Books::new();
    let auditor = books.server.client(&books.site.key("auditor@example.com", "--group auditors"));
    books.site.write("earlier", books.site.remote(&auditor, "audit checkpoint").success());
    books.export(&books.paying.id);
    books.unrelated.check("lookup_order", json!({}));
    books.site.write("later", books.site.run("audit checkpoint").success());
    books.outsider("audit verify --since later").says(1, "the log ends here");
    books.export(&books.paying.id);
    books.outsider("audit verify --since earlier").says(0, "It extends");
    books.site.write("mailed", books.site.read("earlier").replace('\n', " \r\n"));
    books.outsider("audit verify --since mailed").says(0, "It extends");
    books.outsider("audit verify --key mistyped.vkey").says(2, "no such file");

    // Far enough back, the proof has to be asked for.
    in_parallel(16, |_| {
        (0..70).for_each(|_| drop(books.unrelated.check("lookup_order", json!({}))))
    });
    books
        .site
        .remote(&auditor, &format!("audit export -o bundle {} --extends later", books.paying.id))
        .success();
    books.outsider("audit verify --since later").says(0, "It extends");
    books.site.remote(&auditor, "audit verify --since later --key key").says(0, "the whole log");
    books
        .site
        .remote(&auditor, &format!("audit verify {}", books.paying.id))
        .says(0, "verified before");
    let timeline = format!("audit {}", books.paying.id);
    assert_eq!(
        books.site.remote(&auditor, &timeline).success(),
        books.site.run(&timeline).success()
    );
    books.site.remote(&books.paying.client, "audit verify").says(1, "auditor");
}

#[test]
fn searches_agree_from_the_folder_the_server_and_a_bundle() {
    let books = Books::new();
    let auditor = books.server.client(&books.site.key("auditor@example.com", "--group auditors"));
    books.export("");
    let (asking, paying, unrelated) = (&books.asking.id, &books.paying.id, &books.unrelated.id);
    let opened = text(&books.paying.events()[0]["time"]);
    for (search, expected) in [
        ("--person Requester@example.com", vec![paying, asking]),
        ("--agent other", vec![unrelated]),
        (&format!("--since {opened}"), vec![paying]),
        (&format!("--until {opened} --agent helpdesk"), vec![asking]),
        ("--verdict deny", vec![unrelated]),
        ("--tool issue_refund --verdict allow", vec![paying]),
        ("--arg amount=250.0", vec![asking, paying]),
        ("--arg to.name=payee-17 --verdict hold", vec![asking]),
        ("--arg order-of-another", vec![unrelated]),
        ("--arg amount=25", vec![]),
    ] {
        let line = format!("audit --json {search}");
        for output in
            [books.site.run(&line), books.site.remote(&auditor, &line), books.outsider(&line)]
        {
            let ids = |line: Value| match line["runs"].as_array() {
                Some(runs) => runs.iter().map(|run| text(&run["id"])).collect(),
                None => vec![text(&line["run"])],
            };
            let found: Vec<_> =
                output.success().lines().flat_map(|line| ids(line.parse().unwrap())).collect();
            assert_eq!(found.iter().collect::<Vec<_>>(), expected, "{search}");
        }
    }
    let found = auditor.get("/v1/runs?tool=issue_refund&verdict=hold&agent=helpdesk").expect(200);
    assert_eq!(
        json!([found["runs"][0]["id"], found["runs"][1], found["next"]]),
        json!([asking, null, null])
    );
}

#[test]
fn a_timeline_too_large_for_memory_is_the_same_from_the_folder_the_server_and_a_bundle() {
    let books = Books::new();
    let auditor = books.server.client(&books.site.key("auditor@example.com", "--group auditors"));
    let run = books.server.client(&books.site.key("requester@example.com", "--agent helpdesk"));
    let run = run.open("helpdesk");
    let args = json!({"amount": 1, "note": format!("\u{202e}\0\n{}", "x".repeat(2 << 20))});
    for _ in 0..3 {
        run.check("lookup_order", args.clone());
    }
    books.export(&run.id);
    let line = format!("audit {} --json", run.id);
    for output in [books.site.run(&line), books.site.remote(&auditor, &line), books.outsider(&line)]
    {
        let printed = output.success();
        assert!(!printed.contains('\u{202e}'), "a hidden character was printed as it is");
        let timeline: Value = printed.parse().unwrap();
        let calls = &timeline["events"].as_array().unwrap()[1..];
        assert!(timeline["ok"] == true && calls.len() == 3);
        assert!(calls.iter().all(|call| call["payload"]["args"] == args));
    }
}

#[test]
fn a_feed_goes_on_as_events_are_recorded() {
    let books = Books::new();
    let mut feed = books
        .site
        .command("audit --follow --verdict deny --limit 2")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut names = BufReader::new(feed.stdout.take().unwrap())
        .lines()
        .map(|line| line.unwrap().parse::<Value>().unwrap()["name"].take());
    assert_eq!(names.next().unwrap(), "delete_order");
    books.asking.check("drop_table", json!({}));
    assert_eq!(names.collect::<Vec<_>>(), ["drop_table"]);
    assert!(feed.wait().unwrap().success());
}

#[test]
fn erasure_reaches_the_files_is_recorded_and_keeps_proofs() {
    let books = Books::new();
    let stored = |texts: [&str; 4]| texts.map(|text| books.site.stores(text));
    let texts = ["receipt-9", "label-of-the-payment", "payee-17", "order-of-another"];
    books.unrelated.check("lookup_order", json!({"long": "order-of-another ".repeat(2000)}));
    assert_eq!(stored(texts), [true; 4]);
    books.site.run(&format!("audit erase --run {}", books.paying.id)).says(0, "Erased 3 payloads");
    assert_eq!(stored(texts), [false, false, true, true]);
    let admin = books.server.client(&books.site.key("admin@example.com", "--admin"));
    books
        .site
        .remote(&admin, &format!("audit erase --person {REQUESTER}"))
        .says(0, "Erased 3 payloads");
    assert_eq!(stored(texts), [false, false, false, true]);
    books.site.run("audit erase --older-than 1h").says(0, "Erased 0");
    books.site.run("audit erase --person nobody@example.com").says(2, "no such person");

    books.export(&books.paying.id);
    books.outsider("audit verify").says(0, "5 payloads erased");
    books.outsider(&format!("audit {}", books.paying.id)).says(0, "issue_refund (erased)");
    books.site.run("audit verify").says(0, "6 payloads erased");

    // Passing a payload off as erased needs an erasure that covers it.
    books.server.stop();
    let copy = books.site.copy();
    let erased =
        books.site.events().into_iter().find(|event| event["erased"] == true).unwrap()["seq"]
            .take();
    copy.sql(&format!("UPDATE {{events}} SET payload = (SELECT payload FROM {{events}} WHERE seq = {erased}) WHERE seq = 4"));
    copy.run("audit verify").says(1, "event 4: its payload is gone");

    books.site.run("audit erase --older-than 0s").success();
    assert!(!books.site.stores("order-of-another"));
    books.site.run("audit policy").says(0, "second_look");
    books.site.run("audit verify").says(0, "Intact");
}

#[test]
fn a_log_rewritten_with_the_real_key_is_caught_by_the_witness() {
    let site = Site::new(REFUNDS);
    let key = site.key(REQUESTER, "--agent helpdesk");
    let witness_key =
        Output::of(&mut site.outsider("witness --data witness"), "").success().trim().to_owned();
    let witness = Server::start(
        &mut site.outsider("witness --data witness --listen 127.0.0.1:0 --log-key data/log.vkey"),
    );
    site.write(
        "doorward.yaml",
        format!("{REFUNDS}witnesses: [{{url: '{}', key: '{witness_key}'}}]", witness.url),
    );
    site.serve().stop();
    let forger = site.copy();
    let verify = format!("audit verify --witness {witness_key}");

    let server = site.serve();
    let run = server.client(&key).open("helpdesk");
    run.check("delete_order", json!({}));
    site.run(&verify).says(0, "Cosigned by the witness");
    site.run(&format!("audit export -o bundle {}", run.id)).success();
    site.run(&format!("{verify} --bundle bundle --key data/log.vkey")).says(0, "Cosigned");
    let (bundle, log_key) = (site.path("bundle").display().to_string(), site.read("data/log.vkey"));
    let variables =
        [("BUNDLE", &*bundle), ("LOG_KEY", log_key.trim()), ("WITNESS_KEY", &witness_key)];
    assert_eq!(python("clients", "verify_bundle.py", &variables).trim(), "2");

    // The same key signs a longer history in which the deletion was never tried.
    let rewriting = forger.serve();
    let other = rewriting.client(&key).open("helpdesk");
    (0..3).for_each(|_| drop(other.check("lookup_order", json!({}))));
    forger.run("audit verify").says(0, "Intact");
    forger.run(&verify).says(1, "no cosigned checkpoint covers it: the witness is down or has");
    forger.run("audit export -o bundle").success();
    forger
        .run(&format!("{verify} --bundle bundle --key data/log.vkey"))
        .says(1, "not signed by the key doorward-witness");
    eventually("the alarm", || rewriting.log().contains("the log was rewritten").then_some(()));
    let origin =
        hex::encode(doorward_ledger::Hash::of(&[log_key.split('+').next().unwrap().as_bytes()]).0);
    forger
        .write("held", text(&witness.client("").get(&format!("/{origin}/checkpoint")).expect(200)));
    forger.run("audit verify --since held").says(1, "rewritten");

    // A witness that hangs holds up no call.
    witness.signal("STOP");
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
    eventually("the warning", || server.log().contains("did not cosign").then_some(()));
    assert_eq!(run.verdict("lookup_order", json!({})), "allow");
}
