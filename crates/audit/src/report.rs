//! Reports: a search's calls with their approvers, or a period's exceptions.
//!
//! A report is made from a bundle and from nothing else. To check one is to make it again.

mod arguments;
mod cell;
mod compare;
mod csv;
mod exception;
mod html;
mod row;
mod select;
mod shelf;
mod table;
mod xlsx;
mod zip;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::str::FromStr;

use chrono::NaiveDate;
use doorward_gate::Error;
use doorward_ledger::bundle::Heading;
use doorward_ledger::{Checkpoint, EventType, Header, Item, Payload, Scope};
use doorward_value::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::table::{Report, ReportDraft};
pub use self::zip::ZipWriter;
use crate::{Audit, EventFilter, Readership, Result};

/// Which rows a report has. As text, it is the query of an address.
#[derive(Clone, Debug, Default)]
pub struct ReportQuery {
    pub exceptions: bool,
    /// Its `limit` is the most rows.
    pub filter: EventFilter,
}

impl ReportQuery {
    /// From a query's names and values. As in a form, a field may be empty, and a time may be a date.
    pub fn from_pairs(mut pairs: Vec<(String, String)>) -> Result<Self> {
        pairs.retain(|(_, value)| !value.is_empty());
        let exceptions = pairs.extract_if(.., |(name, _)| name == "exceptions").last();
        let exceptions = exceptions.map_or(Ok(false), |(_, value)| value.parse());
        let exceptions =
            exceptions.map_err(|_| Error::Invalid("`exceptions` is `true` or `false`".into()))?;
        for (name, value) in &mut pairs {
            if matches!(name.as_str(), "since" | "until") && value.parse::<NaiveDate>().is_ok() {
                value.push_str("T00:00:00Z");
            }
        }
        let query = serde_urlencoded::to_string(pairs).map_err(Error::unavailable)?;
        let filter = serde_urlencoded::from_str(&query)
            .map_err(|error| Error::Invalid(format!("the search is not valid: {error}")))?;
        Ok(Self { exceptions, filter })
    }

    /// The reverse of [`Self::from_pairs`].
    pub fn pairs(&self) -> BTreeMap<String, String> {
        let mut pairs = self.search();
        pairs.extend(self.exceptions.then(|| ("exceptions".to_owned(), "true".to_owned())));
        pairs
    }

    fn search(&self) -> BTreeMap<String, String> {
        let Value::Object(members) = doorward_value::json!(self.filter) else {
            return BTreeMap::new();
        };
        let given = members.into_iter().filter_map(|(name, value)| match value {
            Value::Null | Value::Bool(false) => None,
            Value::String(text) => Some((name.into(), text)),
            other => Some((name.into(), other.to_string())),
        });
        given.collect()
    }
}

impl FromStr for ReportQuery {
    type Err = Error;

    fn from_str(query: &str) -> Result<Self> {
        Self::from_pairs(serde_urlencoded::from_str(query).map_err(Error::unavailable)?)
    }
}

impl std::fmt::Display for ReportQuery {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&serde_urlencoded::to_string(self.pairs()).map_err(|_| std::fmt::Error)?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReportFormat {
    Csv,
    Xlsx,
    Html,
}

impl ReportFormat {
    pub const ALL: [Self; 3] = [Self::Csv, Self::Xlsx, Self::Html];

    pub fn extension(self) -> &'static str {
        ["csv", "xlsx", "html"][self as usize]
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Html => "text/html; charset=utf-8",
        }
    }
}

impl Report {
    pub fn write(&self, format: ReportFormat, out: &mut dyn Write) -> io::Result<()> {
        match format {
            ReportFormat::Csv => csv::write(self, out),
            ReportFormat::Xlsx => xlsx::write(self, out),
            ReportFormat::Html => html::write(self, out),
        }
    }

    /// Where `file` first differs from this report, such as `line 7`.
    pub fn difference(&self, format: ReportFormat, file: File) -> io::Result<Option<String>> {
        if format == ReportFormat::Xlsx {
            return xlsx::difference(self, file);
        }
        let line = compare::first_difference(BufReader::new(file), |out| self.write(format, out))?;
        Ok(line.map(|line| format!("line {line}")))
    }
}

impl Audit {
    /// Writes the bundle of a report, up to `checkpoint`, and shows `seen` each of its items.
    pub fn report_bundle(
        &self,
        checkpoint: Checkpoint,
        query: &ReportQuery,
        readership: &Readership,
        out: &mut impl Write,
        seen: impl FnMut(&Item) -> Result<()>,
    ) -> Result<Heading> {
        let selection = select::events(self, query, readership, checkpoint.size)?;
        let reader = readership.limited_to().map(str::to_owned);
        let scope = Scope::Report { exceptions: query.exceptions, search: query.search(), reader };
        self.write_bundle(checkpoint, scope, Vec::new(), |_| Ok(selection), out, seen)
    }
}

/// `item` without a payload that no report shows. An erased one is left out too, since its erasure
/// may name other people.
pub(crate) fn without_needless_payload<'a>(item: &Item<'a>) -> Item<'a> {
    let mut item = item.clone();
    if let Item::Event { entry, .. } = &mut item {
        let is_shown =
            serde_json::from_slice::<Header>(&entry.body).is_ok_and(|it| shows_payload(it.r#type));
        if !is_shown || matches!(entry.payload(), Payload::Erased { .. }) {
            entry.payload = Default::default();
        }
    }
    item
}

fn shows_payload(r#type: EventType) -> bool {
    matches!(r#type, EventType::Call | EventType::ApprovalDecided)
}
