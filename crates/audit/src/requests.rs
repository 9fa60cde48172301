//! A request to a model, put together again from the calls that hold its parts.

use std::collections::BTreeMap;
use std::rc::Rc;

use doorward_gate::{EarlierMember, Record, Stretch};
use doorward_policy::model::EARLIER;
use doorward_value::{Value, json};
use foldhash::HashMap;
use uuid::Uuid;

use crate::{Audit, Result};

/// The cache is emptied when it holds about this much JSON.
const CACHE_BYTES: usize = 32 << 20;

pub(crate) struct Requests<'a> {
    reader: &'a Audit,
    /// The stored arguments of calls, by run and number. Those that were erased are null.
    cache: HashMap<(Uuid, u64), Rc<Value>>,
    bytes: usize,
}

impl<'a> Requests<'a> {
    pub(crate) fn new(reader: &'a Audit) -> Self {
        Self { reader, cache: HashMap::default(), bytes: 0 }
    }

    /// Fills in what `args` leaves to earlier calls. If any of that was erased, it stays as it is.
    pub(crate) fn complete(
        &mut self,
        run: Uuid,
        args: &mut Value,
        earlier: BTreeMap<String, EarlierMember>,
    ) -> Result<()> {
        if self.bytes > CACHE_BYTES {
            (self.cache, self.bytes) = Default::default();
        }
        let mut members = Vec::new();
        for (name, place) in earlier {
            let member = match place {
                EarlierMember::Same(n) => self.stored(run, n)?.get(&name).cloned(),
                EarlierMember::List(stretches) => self.list(run, &name, args, stretches)?,
            };
            let Some(member) = member else { return Ok(()) };
            members.push((name, member));
        }
        if let Some(args) = args.as_object_mut().filter(|_| !members.is_empty()) {
            args.remove(EARLIER);
            args.extend(members);
        }
        Ok(())
    }

    fn list(
        &mut self,
        run: Uuid,
        name: &str,
        args: &Value,
        stretches: Vec<Stretch>,
    ) -> Result<Option<Value>> {
        let (mut items, mut own) = (Vec::new(), args[name].as_array().into_iter().flatten());
        for stretch in stretches {
            match stretch {
                Stretch::Own(count) => items.extend(own.by_ref().take(count).cloned()),
                Stretch::Earlier(n, from, count) => {
                    let stored = self.stored(run, n)?;
                    let held = stored[name].as_array().and_then(|it| it.get(from..)?.get(..count));
                    let Some(held) = held else { return Ok(None) };
                    items.extend_from_slice(held);
                }
            }
        }
        Ok(Some(items.into()))
    }

    fn stored(&mut self, run: Uuid, n: u64) -> Result<Rc<Value>> {
        #[derive(serde::Deserialize)]
        struct Stored {
            #[serde(deserialize_with = "json::value")]
            args: Option<Value>,
        }
        if let Some(args) = self.cache.get(&(run, n)) {
            return Ok(args.clone());
        }
        let record =
            self.reader.store.with(|connection| Record::read_in_run(connection, run, n))?;
        let payload = record.and_then(|record| record.payload);
        self.bytes += 100 + payload.as_ref().map_or(0, |payload| payload.text().len());
        let args = Rc::new(payload.and_then(|it| it.read::<Stored>()?.args).unwrap_or_default());
        self.cache.insert((run, n), Rc::clone(&args));
        Ok(args)
    }
}
