//! Reading a long stretch of the log on another thread, while this one hashes or writes it.

use std::mem::take;
use std::ops::{ControlFlow, Range};
use std::sync::mpsc;

use doorward_gate::{Error, visit};
use doorward_ledger::Entry;
use doorward_store::Connection;

use crate::Result;

/// A shorter stretch is read before a thread would have started.
const WORTH_A_THREAD: u64 = 4096;
const CHUNK_BYTES: usize = 256 << 10;

/// Shows each event of `seqs` to `visitor`, in order.
pub(crate) fn each_event(
    connection: &mut dyn Connection,
    seqs: Range<u64>,
    mut visitor: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    if seqs.end.saturating_sub(seqs.start) < WORTH_A_THREAD {
        return visit(connection, seqs, |entry| visitor(entry).map(ControlFlow::Continue));
    }
    std::thread::scope(|threads| {
        let (sender, chunks) = mpsc::sync_channel(1);
        let reader = threads.spawn(move || {
            let mut chunk = Chunk::default();
            let read = connection.events(seqs, &mut |entry| {
                chunk.push(entry);
                if chunk.bytes.len() >= CHUNK_BYTES && sender.send(take(&mut chunk)).is_err() {
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            });
            // Damage among the events read so far comes first, so they go out even after an error.
            let _ = sender.send(chunk);
            read
        });
        for chunk in chunks {
            chunk.entries().try_for_each(&mut visitor)?;
        }
        Ok(reader.join().map_err(|_| Error::Unavailable("the log could not be read".into()))??)
    })
}

/// Events whose bytes share one allocation.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    /// Each event's `seq`, and where its body, payload and hashes are.
    events: Vec<(u64, [Range<usize>; 3])>,
}

impl Chunk {
    fn push(&mut self, Entry { seq, body, payload, hashes }: Entry) {
        let parts = [body, payload, hashes].map(|part| {
            self.bytes.extend_from_slice(&part);
            self.bytes.len() - part.len()..self.bytes.len()
        });
        self.events.push((seq, parts));
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.events.iter().map(|(seq, parts)| {
            let [body, payload, hashes] = parts.clone().map(|part| self.bytes[part].into());
            Entry { seq: *seq, body, payload, hashes }
        })
    }
}
