//! Replaces `postgres/` in a build without the `postgres` feature. No pool can be made, and the
//! types have no values, so the rest of the crate needs no `cfg`.

use std::sync::Arc;

use tokio::sync::broadcast::Sender;

use super::sql::{Row, Sql, Workload};
use crate::error::{Result, StoreError};

pub(crate) enum Pool {}

pub(crate) enum Transaction {}

impl Pool {
    pub fn new(_url: &str) -> Result<Arc<Self>> {
        let advice = "this build has no Postgres support; \
                      build it with the Cargo feature `postgres`, or use SQLite";
        Err(StoreError::Url(advice.to_owned()))
    }

    pub fn address(&self) -> &str {
        match *self {}
    }

    pub async fn read(&self, _: Workload, _: &Sql) -> Result<Vec<Row>> {
        match *self {}
    }

    pub async fn write(&self, _: &[Sql]) -> Result<Option<Vec<Row>>> {
        match *self {}
    }

    pub async fn begin(&self, _: Workload) -> Result<Transaction> {
        match *self {}
    }
}

impl Transaction {
    pub async fn run(&mut self, _: &Sql) -> Result<Option<Vec<Row>>> {
        match *self {}
    }

    pub async fn commit(self) -> Result<()> {
        match self {}
    }

    pub async fn rollback(self) {
        match self {}
    }
}

pub(crate) async fn listen(pool: Arc<Pool>, _: Sender<Arc<str>>) {
    match *pool {}
}
