//! A bounded set of connections to one database.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{Connection, Error, Location, Result};

const MAX_CONNECTIONS: usize = 12;
const MAX_WAIT: Duration = Duration::from_secs(10);
const CHECK_AFTER_IDLE: Duration = Duration::from_secs(1);

/// A database, shared between threads.
pub struct Store {
    location: Location,
    pool: Mutex<ConnectionPool>,
    returned: Condvar,
}

struct ConnectionPool {
    idle: Vec<(Box<dyn Connection>, Instant)>,
    lent: usize,
}

impl Store {
    /// With `create`, an absent schema is made and an older one migrated.
    pub fn open(location: Location, create: bool) -> Result<Self> {
        let idle = vec![(location.connect(create)?, Instant::now())];
        Ok(Self {
            location,
            pool: Mutex::new(ConnectionPool { idle, lent: 0 }),
            returned: Condvar::new(),
        })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// A connection outside the pool, for a writer that readers must not starve.
    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        self.location.connect(false)
    }

    /// Lends a connection to `work`, and ends any transaction that it leaves open.
    pub fn with<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut loan = self.borrow()?;
        let mut connection = match loan.connection.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let result = work(connection.as_mut());
        if connection.release().is_ok() && (result.is_ok() || connection.is_alive()) {
            loan.connection = Some(connection);
        }
        result
    }

    fn borrow(&self) -> Result<PoolSlot<'_>> {
        let mut pool = self.pool.lock();
        let full = |pool: &mut ConnectionPool| pool.lent == MAX_CONNECTIONS;
        if self.returned.wait_while_for(&mut pool, full, MAX_WAIT).timed_out() {
            return Err(Error::Unavailable("all database connections are busy".into()));
        }
        pool.lent += 1;
        let idle = pool.idle.pop();
        drop(pool);
        let connection = idle.and_then(|(mut connection, since)| {
            (since.elapsed() < CHECK_AFTER_IDLE || connection.is_alive()).then_some(connection)
        });
        Ok(PoolSlot { store: self, connection })
    }
}

/// A place in the pool, given back even if the borrower panics.
struct PoolSlot<'a> {
    store: &'a Store,
    connection: Option<Box<dyn Connection>>,
}

impl Drop for PoolSlot<'_> {
    fn drop(&mut self) {
        let mut pool = self.store.pool.lock();
        pool.lent -= 1;
        pool.idle.extend(self.connection.take().map(|connection| (connection, Instant::now())));
        self.store.returned.notify_one();
    }
}
