//! Opens the store's file. One that it cannot vouch for is refused, and never written to.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

const SCHEMA: &str = include_str!("schema.sql");
/// The letters `sgat`, in the file's header.
const APPLICATION_ID: i32 = 0x7367_6174;
/// Changes only with a migration.
const FORMAT: i32 = 1;

/// How long to wait for another process's write. A hook must still have time to say why it failed.
const BUSY_DEADLINE: Duration = Duration::from_secs(8);
/// More than the statements of all three stores.
const CACHED_STATEMENTS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it is empty, or not Skillgate's")]
    Foreign,
    #[error("{0}")]
    Damaged(String),
    #[error("it has format {0}, which a later release wrote; upgrade Skillgate")]
    Newer(i32),
}

pub fn in_memory() -> rusqlite::Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.execute_batch(SCHEMA)?;
    prepare(&connection).map(|()| connection)
}

pub fn open(path: &Path) -> Result<Connection, FileError> {
    let size = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            create(path).and_then(|()| Ok(fs::metadata(path)?))
        }
        found => Ok(found?),
    };
    // SQLite would take an empty file for a new database, and delete the log beside it.
    if size?.len() == 0 {
        return Err(FileError::Foreign);
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    prepare(&connection)?;
    let header = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (header("application_id")?, header("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(connection),
        (APPLICATION_ID, format) if format > FORMAT => Err(FileError::Newer(format)),
        _ => Err(FileError::Foreign),
    }
}

pub fn merge(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(Duration::ZERO)?;
    let merged = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    connection.busy_timeout(BUSY_DEADLINE).and(merged)
}

/// SQLite's write-ahead log.
pub fn journal_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

fn prepare(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.busy_timeout(BUSY_DEADLINE)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
    // Without this, a statement with a `LIMIT ?` is compiled again for each use.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // A checkpoint syncs the disk twice, which is more than all the rest of a hook costs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(())
}

/// The file appears whole or not at all, however many processes start at once or are killed.
fn create(path: &Path) -> Result<(), FileError> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let new = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    let connection = Connection::open(&new)?;
    connection.execute_batch(&format!(
        "BEGIN; {SCHEMA} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
         COMMIT; PRAGMA journal_mode = WAL;"
    ))?;
    connection.close().map_err(|(_, error)| error)?;
    // The log of a file that was moved aside would be applied to the new one.
    let journal = journal_of(path);
    if fs::metadata(&journal).is_ok_and(|left| left.len() > 0) && !path.exists() {
        let cause = format!("it is gone but {} is not; move that too", journal.display());
        return Err(io::Error::other(cause).into());
    }
    match new.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => Ok(fs::File::open(folder)?.sync_all()?),
    }
}
