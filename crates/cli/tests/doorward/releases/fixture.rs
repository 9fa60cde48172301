//! Copies of the installations under `tests/releases`, which `write.py` there describes.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::*;

/// What one release wrote on one store.
pub struct Fixture {
    folder: PathBuf,
    /// Its keys, its runs' tokens, and the ids of its runs, approvals and mandates.
    pub facts: Value,
}

impl Fixture {
    /// One for each release, on the store under test.
    pub fn all() -> Vec<Self> {
        Self::on(if postgres().is_some() { "postgres" } else { "sqlite" })
    }

    pub fn on(store: &str) -> Vec<Self> {
        let entries = fs::read_dir(repository("tests/releases")).unwrap().flatten();
        let releases = entries.map(|entry| entry.path()).filter(|path| path.is_dir());
        let fixtures: Vec<_> = releases.map(|release| Self::at(release.join(store))).collect();
        assert!(!fixtures.is_empty());
        fixtures
    }

    fn at(folder: PathBuf) -> Self {
        let facts = fs::read_to_string(folder.join("facts.json")).unwrap().parse().unwrap();
        Self { folder, facts }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).expect(name)
    }

    /// The events as the release printed them.
    pub fn events(&self) -> Vec<Value> {
        self.read("events.jsonl").lines().map(|line| line.parse().unwrap()).collect()
    }

    /// A site with no log, which has copies of these files and folders. It has no policy file, so
    /// a server goes on with the stored policy.
    pub fn site_with(&self, names: &[&str]) -> Site {
        println!("{}", self.folder.display());
        let site = Site::new("");
        fs::remove_file(site.path("doorward.yaml")).unwrap();
        names.iter().for_each(|name| copy(&self.folder.join(name), &site.path(name)));
        site
    }

    /// A copy of the installation, which today's binary has not yet opened.
    pub fn site(&self) -> Site {
        let site = self.site_with(&["data"]);
        if let Some(database) = &site.database {
            psql(database, &self.read("database.sql"));
        }
        site
    }

    pub fn client(&self, server: &Server, key: &str) -> Client {
        server.client(&text(&self.facts["keys"][key]))
    }

    pub fn run_id(&self, name: &str) -> String {
        text(&self.facts["runs"][name]["id"])
    }

    /// One of its runs, with the token that the release gave out.
    pub fn run(&self, server: &Server, name: &str) -> Run {
        let client = server.client(&text(&self.facts["runs"][name]["token"]));
        Run { id: self.run_id(name), client }
    }

    /// Serves a copy to `work`. Afterwards the log must verify, as an extension of the old one.
    pub fn serve(&self, work: impl FnOnce(&Site, &Server)) {
        let site = self.site();
        let server = site.serve();
        work(&site, &server);
        server.stop();
        self.assert_extended(&site);
    }

    pub fn assert_extended(&self, site: &Site) {
        site.write("old.vkey", self.read("data/log.vkey"));
        site.write("old.checkpoint", self.read("data/checkpoint"));
        site.run("audit verify --key old.vkey --since old.checkpoint").says(0, "Intact");
    }
}

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir(to).unwrap();
        let entries = fs::read_dir(from).unwrap().flatten();
        entries.for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::write(to, fs::read(from).unwrap()).unwrap();
    }
}
