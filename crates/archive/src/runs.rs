//! The state of closed runs, which would otherwise fill the database as their events did.
//!
//! Each key of such a run holds its id. A file has one line for each run, in the order of their ids.
//! A run that got an event as it was moving stays in the database and moves again later, so the
//! database counts before any file, and a newer file before an older one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::*;
use doorward_store::{Connection, Order, Row};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use twox_hash::XxHash64;

use crate::reading::FileReader;
use crate::segment::json;
use crate::table::{ColumnKind, Field, PagePlace, TableWriter};
use crate::{ArchiveFile, ArchiveLocation, DraftFile, Error, Result, catalog};

/// How the keys start that move with a run.
pub const RUN_KEY_STARTS: [&str; 4] = ["run/", "places/", "under/", "by-"];
const ID_DIGITS: usize = 32;
/// A file with more facets than this does not list them.
const MAX_FACETS: usize = 4096;

/// Where a run's id stands in keys that start as `key` does.
fn id_offset(key: &str) -> Option<usize> {
    match *RUN_KEY_STARTS.iter().find(|start| key.starts_with(*start))? {
        "by-" => Some(key.find('\x1f')? + 1),
        start => Some(start.len()),
    }
}

/// If `key` moves to the archive with a run: what comes before that run's id, and the id.
pub fn run_of_key(key: &str) -> Option<(&str, &str)> {
    let at = id_offset(key)?;
    Some((&key[..at], key.get(at..at + ID_DIGITS)?))
}

/// A file of runs, as the catalog lists it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunFile {
    pub number: u64,
    pub file: ArchiveFile,
    /// The lowest and the highest id.
    first: String,
    pub last: String,
}

/// It is kept apart from the [`RunFile`], since a lookup lists all of those.
#[derive(Serialize, Deserialize)]
struct RunDirectory {
    pages: Vec<PagePlace>,
    /// The first id in each page.
    firsts: Vec<String>,
    /// Two bytes of a hash of each start that its keys have, in base64.
    facets: Option<String>,
}

/// A run's id, and its rows: the parts of each key before and after the id, and the value.
#[derive(Serialize, Deserialize)]
struct RunWithRows<'a>(&'a str, #[serde(borrow)] Vec<(String, String, &'a RawValue)>);

fn facet_hash(start: &str) -> [u8; 2] {
    (XxHash64::oneshot(0, start.as_bytes()) as u16).to_be_bytes()
}

/// Takes runs in the order of their ids.
pub struct RunFileWriter {
    table: TableWriter,
    ids: Vec<String>,
    facets: BTreeSet<[u8; 2]>,
}

impl RunFileWriter {
    pub fn new() -> Result<Self> {
        let table = TableWriter::new(&[("state", ColumnKind::Text)])?;
        Ok(Self { table, ids: Vec::new(), facets: BTreeSet::new() })
    }

    pub fn push(&mut self, id: &str, rows: &[Row]) -> Result<()> {
        let mut line = RunWithRows(id, Vec::new());
        for row in rows {
            let damage = || Error::Corrupt(format!("the state at {:?} cannot be read", row.key));
            let (start, _) = run_of_key(&row.key).ok_or_else(damage)?;
            let value = serde_json::from_slice(&row.value).map_err(|_| damage())?;
            line.1.push((start.into(), row.key[start.len() + ID_DIGITS..].into(), value));
            self.facets.insert(facet_hash(start));
        }
        self.ids.push(id.into());
        self.table.push(&[Field::Bytes(Some(&json(&line)))])
    }

    /// The file, and the values of its two [rows of the catalog](catalog::run_file_keys).
    pub fn finish(
        self,
        to: &ArchiveLocation,
        number: u64,
    ) -> Result<(DraftFile, RunFile, doorward_value::Value)> {
        let (contents, mut pages) = self.table.finish()?;
        let draft = DraftFile::new(to, &format!("runs-{number:06}"), "parquet", contents);
        let pages = pages.pop().unwrap_or_default();
        let firsts = pages.iter().map(|page| self.ids[page.0 as usize].clone()).collect();
        let facets = Vec::from_iter(self.facets);
        let facets = (facets.len() <= MAX_FACETS).then(|| BASE64_STANDARD.encode(facets.concat()));
        let [first, last] =
            [self.ids.first(), self.ids.last()].map(|id| id.cloned().unwrap_or_default());
        let file = RunFile { number, file: draft.file.clone(), first, last };
        Ok((draft, file, doorward_value::json!(RunDirectory { pages, firsts, facets })))
    }
}

/// The catalog's files of runs, as one connection has read them.
#[derive(Default)]
pub(crate) struct ArchivedRuns {
    /// Newest first.
    files: Arc<[RunFile]>,
    directory: Option<(u64, Arc<RunDirectory>)>,
}

/// Which lines are wanted: those whose id lies between two texts, and that have a key with `start`.
struct RunQuery<'a> {
    start: &'a str,
    lowest: &'a str,
    highest: &'a str,
}

impl ArchivedRuns {
    /// None, unless some archived run has an id as high as `lowest`.
    fn files(&mut self, live: &mut dyn Connection, lowest: &str) -> Result<Arc<[RunFile]>> {
        let summary = catalog::summary(live)?;
        if summary.run_files == 0 || *lowest > *summary.newest_run {
            return Ok(Arc::default());
        } else if summary.run_files != self.files.len() as u64 {
            self.files = catalog::run_files(live)?.into();
        }
        Ok(self.files.clone())
    }

    /// Adds the archive's rows for those `keys` that `rows` lacks.
    pub(crate) fn complete(
        &mut self,
        live: &mut dyn Connection,
        reading: &mut FileReader,
        keys: &[&str],
        rows: &mut Vec<Row>,
    ) -> Result<()> {
        if rows.len() == keys.len() {
            return Ok(());
        }
        let found: BTreeSet<_> = rows.iter().map(|row| row.key.as_str()).collect();
        let mut lacking = BTreeMap::<_, BTreeSet<&str>>::new();
        for &key in keys.iter().filter(|&key| !found.contains(key)) {
            if let Some((_, id)) = run_of_key(key) {
                lacking.entry(id).or_default().insert(key);
            }
        }
        let Some((&lowest, _)) = lacking.first_key_value() else { return Ok(()) };
        let files = self.files(live, lowest)?;
        for (id, keys) in lacking {
            let query = RunQuery { start: "run/", lowest: id, highest: id };
            for file in files.iter() {
                let line =
                    self.rows(live, reading, file, &query, Order::Ascending, 1, &|_| true)?;
                if !line.is_empty() {
                    rows.extend(line.into_iter().filter(|row| keys.contains(row.key.as_str())));
                    break;
                }
            }
        }
        Ok(())
    }

    /// The answer to a scan, of which `rows` is the database's part. Only a scan that stays within
    /// one kind of key reaches the archive, so one of all the state sees what the head's digest covers.
    pub(crate) fn merge(
        &mut self,
        live: &mut dyn Connection,
        reading: &mut FileReader,
        rows: Vec<Row>,
        keys: Range<&str>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>> {
        let start = id_offset(keys.start).map(|at| &keys.start[..at]);
        let Some(start) = start.filter(|start| limit > 0 && keys.end.starts_with(start)) else {
            return Ok(rows);
        };
        fn id<'k>(key: &'k str, start: &str) -> &'k str {
            let rest = &key[start.len()..];
            rest.get(..ID_DIGITS).unwrap_or(rest)
        }
        let query = RunQuery { start, lowest: id(keys.start, start), highest: id(keys.end, start) };
        // Once there are enough rows, only ids up to that of the last can still count.
        let reach = |found: &BTreeMap<String, (u64, Row)>| match order {
            Order::Ascending => found.keys().nth(limit - 1).map(|key| id(key, start).to_owned()),
            Order::Descending => {
                found.keys().nth_back(limit - 1).map(|key| id(key, start).to_owned())
            }
        };
        let mut found = rows.into_iter().map(|row| (row.key.clone(), (u64::MAX, row))).collect();
        let lowest = reach(&found).filter(|_| matches!(order, Order::Descending));
        let files = self.files(live, lowest.as_deref().unwrap_or(query.lowest))?;
        // A run moves with all of its keys, so one that is live needs no archive.
        let is_live = !files.is_empty()
            && query.lowest == query.highest
            && !live.get(&[&format!("run/{}", query.lowest)])?.is_empty();
        let mut files: Vec<_> = files.iter().filter(|_| !is_live).collect();
        match order {
            Order::Ascending => files.sort_by_key(|file| &file.first),
            Order::Descending => files.sort_by_key(|file| std::cmp::Reverse(&file.last)),
        }
        for file in files {
            if reach(&found).is_some_and(|reach| match order {
                Order::Ascending => file.first > reach,
                Order::Descending => file.last < reach,
            }) {
                break;
            }
            let is_wanted = |key: &str| keys.start <= key && key < keys.end;
            for row in self.rows(live, reading, file, &query, order, limit, &is_wanted)? {
                if found.get(&row.key).is_none_or(|(number, _)| *number < file.number) {
                    found.insert(row.key.clone(), (file.number, row));
                }
            }
        }
        let rows = found.into_values().map(|(_, row)| row);
        Ok(match order {
            Order::Ascending => rows.take(limit).collect(),
            Order::Descending => rows.rev().take(limit).collect(),
        })
    }

    pub(crate) fn each_row<E: From<Error>>(
        &mut self,
        live: &mut dyn Connection,
        reading: &mut FileReader,
        mut seen: impl FnMut(Vec<Row>) -> Result<(), E>,
    ) -> Result<(), E> {
        for file in self.files(live, "")?.iter() {
            let directory = self.directory(live, file)?;
            for page in &directory.pages {
                let (lines, _) = reading.values(&file.file, &directory.pages, page.0)?;
                let rows = lines.iter().map(|line| rows_of(file, line.data()));
                seen(rows.collect::<Result<Vec<_>>>()?.concat())?;
            }
        }
        Ok(())
    }

    fn directory(
        &mut self,
        live: &mut dyn Connection,
        file: &RunFile,
    ) -> Result<Arc<RunDirectory>> {
        if let Some((_, kept)) = self.directory.as_ref().filter(|it| it.0 == file.number) {
            return Ok(kept.clone());
        }
        let [_, key] = catalog::run_file_keys(file.number);
        let gone = || Error::Corrupt(format!("the state at {key:?} is missing"));
        let directory = catalog::read(live, &key)?.ok_or_else(gone)?;
        Ok(self.directory.insert((file.number, Arc::new(directory))).1.clone())
    }

    /// The wanted rows of the lines that fit `query`, line by line until there are `enough`.
    #[expect(clippy::too_many_arguments, reason = "both ways of reading share it")]
    fn rows(
        &mut self,
        live: &mut dyn Connection,
        reading: &mut FileReader,
        file: &RunFile,
        query: &RunQuery,
        order: Order,
        enough: usize,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        if *query.lowest > *file.last || *query.highest < *file.first {
            return Ok(rows);
        }
        let directory = self.directory(live, file)?;
        let facets = directory.facets.as_ref().and_then(|text| BASE64_STANDARD.decode(text).ok());
        if facets.is_some_and(|it| !it.as_chunks().0.contains(&facet_hash(query.start))) {
            return Ok(rows);
        }
        let page_after = |id: &str| directory.firsts.partition_point(|first| **first <= *id);
        let pages = page_after(query.lowest).saturating_sub(1)..page_after(query.highest);
        let needle = json(&query.start);
        let needle = memchr::memmem::Finder::new(&needle);
        for page in in_order(directory.pages.get(pages).unwrap_or_default(), order) {
            let (lines, _) = reading.values(&file.file, &directory.pages, page.0)?;
            for line in in_order(&lines, order).map(|line| line.data()) {
                let id = line.get(2..2 + ID_DIGITS).unwrap_or_default();
                let fits = query.lowest.as_bytes() <= id && id <= query.highest.as_bytes();
                if fits && needle.find(line).is_some() {
                    rows.extend(rows_of(file, line)?.into_iter().filter(|row| is_wanted(&row.key)));
                    if rows.len() >= enough {
                        return Ok(rows);
                    }
                }
            }
        }
        Ok(rows)
    }
}

fn in_order<T>(items: &[T], order: Order) -> Box<dyn Iterator<Item = &T> + '_> {
    match order {
        Order::Ascending => Box::new(items.iter()),
        Order::Descending => Box::new(items.iter().rev()),
    }
}

fn rows_of(file: &RunFile, line: &[u8]) -> Result<Vec<Row>> {
    let RunWithRows(id, rows) = serde_json::from_slice(line).map_err(|_| file.file.altered())?;
    let row = |(start, end, value): (String, String, &RawValue)| Row {
        key: [&start, id, &end].concat(),
        value: value.get().into(),
        due: None,
    };
    Ok(rows.into_iter().map(row).collect())
}
