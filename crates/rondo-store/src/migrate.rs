//! Brings a database to the present format.

use sqlx::{Database, Executor, FromRow, raw_sql};

use crate::OpenError;

/// The nth makes format n out of the one before, in both dialects. None is changed once released.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/1.sql")];

/// What tells a database from all others. It is made with the tables.
pub(crate) struct Identity {
    pub(crate) id: String,
    pub(crate) state_key: [u8; 32],
}

/// `begin` starts a transaction that keeps all other processes out, and `is_set_up` gives a row if
/// the tables exist. After an error the connection must be closed.
pub(crate) async fn migrate<DB: Database>(
    connection: &mut DB::Connection,
    begin: &'static str,
    is_set_up: &'static str,
) -> Result<Identity, OpenError>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    for<'r> (i64, String, String): FromRow<'r, DB::Row>,
{
    run::<DB>(connection, begin).await?;
    let (format, id, key) = match run::<DB>(connection, is_set_up).await?.is_empty() {
        true => (0, hex::encode(random::<16>()), hex::encode(random::<32>())),
        false => {
            let rows =
                run::<DB>(connection, "SELECT format, id, state_key FROM rondo_store").await?;
            let row = rows.first().ok_or_else(|| OpenError::new("rondo_store has no row"))?;
            FromRow::from_row(row).map_err(OpenError::new)?
        }
    };
    let latest = MIGRATIONS.len();
    let pending = MIGRATIONS.get(format as usize..).ok_or_else(|| {
        OpenError(format!("it has format {format}, and this version knows only up to {latest}"))
    })?;
    for migration in pending {
        run::<DB>(connection, migration).await?;
    }
    if format == 0 {
        run::<DB>(
            connection,
            &format!("INSERT INTO rondo_store VALUES ({latest}, '{id}', '{key}')"),
        )
        .await?;
    } else if !pending.is_empty() {
        run::<DB>(connection, &format!("UPDATE rondo_store SET format = {latest}")).await?;
    }
    run::<DB>(connection, "COMMIT").await?;
    let state_key =
        hex::FromHex::from_hex(key).map_err(|_| OpenError::new("its key is damaged"))?;
    Ok(Identity { id, state_key })
}

async fn run<DB: Database>(
    connection: &mut DB::Connection,
    sql: &str,
) -> Result<Vec<DB::Row>, OpenError>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    connection.fetch_all(raw_sql(sqlx::AssertSqlSafe(sql))).await.map_err(OpenError::new)
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}
