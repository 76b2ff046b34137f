//! Parameters and rows as Postgres takes and gives them.

use std::borrow::Cow;

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Postgres, Row as _, ValueRef};

use crate::backend::sql::{Row, Sql, Value};
use crate::error::StoreError;

pub(super) fn to_query(statement: &Sql) -> Query<'static, Postgres, PgArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.text.to_string()));
    statement.values.iter().fold(query, |query, value| match value {
        Value::Number(number) => query.bind(*number),
        Value::Text(text) => query.bind(text.as_deref().map(escape).as_deref()),
    })
}

pub(super) fn decode_row(row: &PgRow) -> Result<Row, StoreError> {
    let value = |column| -> Result<Value, StoreError> {
        let raw = row.try_get_raw(column)?;
        Ok(if <i64 as sqlx::Type<Postgres>>::compatible(&raw.type_info()) {
            Value::Number(row.try_get(column)?)
        } else {
            Value::Text(row.try_get::<Option<String>, _>(column)?.map(unescape))
        })
    };
    Ok(Row((0..row.len()).map(value).collect::<Result<Vec<_>, _>>()?.into_iter()))
}

/// Escapes NUL, which Postgres cannot store in text. Texts stay distinct and keep their order.
fn escape(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte <= 1) {
        true => text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02").into(),
        false => text.into(),
    }
}

fn unescape(text: String) -> String {
    match text.contains('\x01') {
        true => text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01"),
        false => text,
    }
}
