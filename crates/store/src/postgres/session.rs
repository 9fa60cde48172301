//! A blocking PostgreSQL client that can still send several statements in one round trip.

use std::collections::HashMap;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::PostgresAddress;
use crate::{Error, Result};

/// A server that stops answering must not hold calls for ever.
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct PostgresSession {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    /// Present until dropped. It runs only while a caller waits, on the caller's thread.
    runtime: Option<Runtime>,
    /// A request was given up on, so the connection's state is unknown.
    stalled: bool,
}

impl PostgresSession {
    pub(super) fn connect(address: &PostgresAddress) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Unavailable(error.to_string()))?;
        let connect = async {
            tokio::time::timeout(PATIENCE, address.config.connect(address.tls.clone())).await
        };
        let (client, connection) = runtime.block_on(connect).map_err(|_| no_answer())??;
        runtime.spawn(connection);
        Ok(Self { client, statements: HashMap::new(), runtime: Some(runtime), stalled: false })
    }

    pub(super) fn query(&mut self, sql: &'static str, params: Params) -> Result<Vec<Row>> {
        self.pipeline("", sql, params, "")
    }

    /// Sends the script `before`, one statement, and the script `after`, without waiting between.
    pub(super) fn pipeline(
        &mut self,
        before: &str,
        sql: &'static str,
        params: Params,
        after: &str,
    ) -> Result<Vec<Row>> {
        let statement = match self.statements.get(sql) {
            Some(statement) => statement.clone(),
            None => {
                let statement = self.wait(PATIENCE, async |client| client.prepare(sql).await)?;
                self.statements.entry(sql).or_insert(statement).clone()
            }
        };
        self.wait(PATIENCE, async |client| {
            let script = async |sql: &str| {
                if sql.is_empty() { Ok(()) } else { client.batch_execute(sql).await }
            };
            // Requests go out in the order in which they are first polled.
            let sent = futures_util::future::try_join3(
                script(before),
                client.query(&statement, params),
                script(after),
            );
            Ok(sent.await?.1)
        })
    }

    pub(super) fn script(&mut self, sql: &str) -> Result<()> {
        self.wait(PATIENCE, async |client| client.batch_execute(sql).await)
    }

    /// For maintenance, whose time grows with the database.
    pub(super) fn long_script(&mut self, sql: &str) -> Result<()> {
        self.wait(Duration::MAX, async |client| client.batch_execute(sql).await)
    }

    fn wait<T>(
        &mut self,
        patience: Duration,
        request: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let runtime = self.runtime.as_ref().filter(|_| !self.stalled).ok_or_else(no_answer)?;
        let answer =
            runtime.block_on(async { tokio::time::timeout(patience, request(&self.client)).await });
        self.stalled = answer.is_err();
        Ok(answer.map_err(|_| no_answer())??)
    }
}

impl Drop for PostgresSession {
    /// Unlike a plain drop, this is allowed inside an async task.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn no_answer() -> Error {
    Error::Unavailable("PostgreSQL did not answer in time".into())
}
