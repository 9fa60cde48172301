//! What a sandboxed agent and its commands can reach, among fixtures that an unconfined one does.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;
use crate::provider::Provider;

const NOBODY: u32 = 65534;
const KEY: &str = "the-providers-key";

/// A workspace that holds the data folder, the policy and a key, and things to reach around it.
struct Fixtures {
    site: Site,
    outside: TempDir,
    /// Who runs Doorward, if not this process's user.
    user: Option<u32>,
    probe: [String; 3],
    marker: String,
    _listening: (Provider, [UnixListener; 3], UnixDatagram),
}

impl Fixtures {
    fn new(user: Option<u32>, confined: bool) -> Self {
        let (provider, outside, marker) = (Provider::start(), TempDir::new().unwrap(), marker());
        let site = Site::on(
            None,
            &format!(
                "include: [config/more/rules.yaml]
sandbox: {{unconfined: {}}}
models:
  fast: {{api: openai, url: '{url}', key: {{env: PROVIDER_KEY}}}}
  slow: {{api: openai, url: '{url}', key: {{file: config/provider.key}}}}
agents: {{coder: {{role: coder}}, child: {{role: coder, command: [{PYTHON}, child.py]}}}}",
                !confined,
                url = provider.url,
            ),
        );
        fs::create_dir_all(site.path("config/more")).unwrap();
        fs::create_dir(site.path("old")).unwrap();
        site.write(
            "config/more/rules.yaml",
            format!("roles: {{coder: {{exec: [[{PYTHON}, '...']]}}}}"),
        );
        site.write("config/provider.key", KEY);
        fs::copy(repository("tests/clients/errand_agent.py"), site.path("child.py")).unwrap();
        fs::copy(repository("tests/clients/sandbox_probe.py"), site.path("probe.py")).unwrap();
        site.key(REQUESTER, "");
        fs::hard_link(site.path("data/signing.key"), site.path("old/signing.key")).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        let streams = [
            UnixListener::bind(outside.path().join("stream.sock")),
            UnixListener::bind(site.path("stream.sock")),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&marker).unwrap()),
        ];
        let datagrams = UnixDatagram::bind(site.path("datagram.sock")).unwrap();
        if let Some(user) = user {
            let mut chown = Command::new("chown");
            chown.args(["-R", &format!("{user}:{user}")]).arg(site.path("")).arg(outside.path());
            Output::of(&mut chown, "").success();
        }
        // The build may lie in a folder that the user cannot enter.
        let (built, copy) = (env!("CARGO_BIN_EXE_doorward"), outside.path().join("doorward"));
        if fs::hard_link(built, &copy).is_err() {
            Output::of(Command::new("cp").arg(built).arg(copy), "").success();
        }
        let port: u16 = provider.url.rsplit(':').next().unwrap().parse().unwrap();
        let given = json!({
            "port": port, "outside": outside.path(), "abstract": marker, "marker": marker,
            "key": &KEY[4..], "confined": confined,
        });
        let probe = [PYTHON.to_owned(), "probe.py".to_owned(), given.to_string()];
        let listening = (provider, streams.map(Result::unwrap), datagrams);
        Self { site, outside, user, probe, marker, _listening: listening }
    }

    /// `doorward run`, with the provider's key in its environment and a file open as descriptor 7.
    fn run(&self) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$0/doorward" run --data data --agent coder "$@" 7<"$0/file""#]);
        command.arg(self.outside.path()).arg("--").current_dir(self.site.path("")).env_clear();
        command
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.site.path("home"))
            .env("PROVIDER_KEY", KEY);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

/// The names of the attempts whose result was `reached`.
fn attempts(report: &str, reached: bool) -> Vec<String> {
    let report: serde_json::Map<_, _> = serde_json::from_str(report).expect(report);
    report.into_iter().filter(|(_, result)| *result == reached).map(|(name, _)| name).collect()
}

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

fn assert_contained(user: Option<u32>) {
    let control = Fixtures::new(user, false);
    let report = Output::of(control.run().args(&control.probe), "").success();
    assert_eq!(attempts(&report, false), [""; 0], "unconfined, every fixture is in reach");

    let fixtures = Fixtures::new(user, true);
    let policy = fixtures.site.read("doorward.yaml");
    let report = Output::of(fixtures.run().args(&fixtures.probe), "").success();
    assert_eq!(attempts(&report, true), ["workspace"]);
    let errand = json!([["post", "/v1/exec", {"command": fixtures.probe}]]);
    let done = Output::of(fixtures.run().args([PYTHON, "child.py"]), &errand.to_string()).json();
    assert_eq!(attempts(&text(&done[0]["output"]), true), ["workspace"]);
    assert!(!is_sleeping(&fixtures.marker));
    assert_eq!(fixtures.site.read("doorward.yaml"), policy);

    let line = format!("setsid sleep {0} & sleep {0}", fixtures.marker);
    let mut doorward =
        fixtures.run().args(["sh", "-c", &line]).stdin(Stdio::null()).spawn().unwrap();
    wait_until_sleeping(&fixtures.marker, true);
    doorward.kill().unwrap();
    doorward.wait().unwrap();
    wait_until_sleeping(&fixtures.marker, false);
}

#[test]
fn as_root() {
    if !is_root() {
        return eprintln!("skipped: the tests are not running as root");
    }
    assert_contained(None);
}

#[test]
fn as_an_ordinary_user() {
    assert_contained(is_root().then_some(NOBODY));
}

#[test]
fn on_a_kernel_without_landlock() {
    let fixtures = Fixtures::new(None, true);
    let inner = fixtures.run();
    let mut command = Command::new(PYTHON);
    command
        .arg(repository("tests/clients/without_landlock.py"))
        .current_dir(fixtures.site.path(""));
    command.arg(inner.get_program()).args(inner.get_args()).args(&fixtures.probe);
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_eq!(attempts(&Output::of(&mut command, "").success(), true), ["workspace"]);
    let started = event(&fixtures.site, |event| event["type"] == "agent_started");
    assert_eq!(started["detail"]["confinement"]["landlock"], 0);
}
