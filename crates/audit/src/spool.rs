//! Records in order, of which all but the first megabytes wait in a temporary file.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};

use doorward_gate::Record;
use serde::de::{self, SeqAccess, Visitor};
use serde::ser::{self, SerializeSeq};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;

/// A file that touches the disk only once it is large.
pub fn scratch_file() -> BufWriter<SpooledTempFile> {
    BufWriter::with_capacity(64 << 10, SpooledTempFile::new(4 << 20))
}

/// In JSON, a list of records.
pub struct Spool(RefCell<BufWriter<SpooledTempFile>>);

impl Default for Spool {
    fn default() -> Self {
        Self(RefCell::new(scratch_file()))
    }
}

impl Spool {
    pub fn push(&mut self, record: &Record) -> io::Result<()> {
        self.push_json(&serde_json::to_string(record)?)
    }

    pub fn each(&self, mut visit: impl FnMut(Record) -> io::Result<()>) -> io::Result<()> {
        self.each_json(|json| visit(serde_json::from_str(json)?))
    }

    /// JSON has no NUL, so that can end each record.
    fn push_json(&mut self, json: &str) -> io::Result<()> {
        write!(self.0.get_mut(), "{json}\0")
    }

    fn each_json(&self, mut visit: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut file = self.0.borrow_mut();
        file.rewind()?;
        let visited = BufReader::with_capacity(64 << 10, file.get_mut())
            .split(0)
            .try_for_each(|json| visit(str::from_utf8(&json?).map_err(io::Error::other)?));
        file.seek(SeekFrom::End(0))?;
        visited
    }
}

impl Serialize for Spool {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut unwritten) = (writer.serialize_seq(None)?, None);
        let read = self.each_json(|json| {
            unwritten = list.serialize_element(serde_json::from_str::<&RawValue>(json)?).err();
            if unwritten.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
        });
        // The writer's own error tells a closed pipe from a fault.
        read.map_err(|error| unwritten.unwrap_or_else(|| ser::Error::custom(error)))?;
        list.end()
    }
}

impl<'de> Deserialize<'de> for Spool {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Spool {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut records: A) -> Result<Self, A::Error> {
        while let Some(json) = records.next_element::<Box<RawValue>>()? {
            self.push_json(json.get()).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}
