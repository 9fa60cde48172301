//! A reader's shell, in a scratch folder, with a free port in place of each that the manual names.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

pub struct Shell {
    pub site: Site,
    address: String,
}

impl Shell {
    pub fn new() -> Self {
        let site = Site::on(None, "");
        std::fs::remove_file(site.path("doorward.yaml")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        Self { site, address }
    }

    /// Runs `script`, every command of which must succeed, and gives what it printed.
    pub fn run(&self, script: &str) -> String {
        let script =
            script.replace("127.0.0.1:7373", &self.address).replace("0.0.0.0:7374", "127.0.0.1:0");
        let binaries = Path::new(env!("CARGO_BIN_EXE_doorward")).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{}\n{script}", include_str!("shell.sh"))]);
        bash.current_dir(self.site.path("")).env_clear();
        bash.env("PATH", format!("{}:/usr/bin:/bin", binaries.display()))
            .env("HOME", self.site.path("home"))
            .env("DOORWARD_DATA", self.site.path("home/data"))
            .env("DOORWARD_LISTEN", &self.address)
            .env("PYTHONPATH", repository("sdk/python/src"))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let output = Output::of(&mut bash, "");
        assert_eq!(output.status, 0, "{script}\n{}\n{}", output.stdout, output.stderr);
        output.stdout
    }
}
