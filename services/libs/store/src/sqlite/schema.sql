-- Format 1. Times are milliseconds since 1970. Bodies are the same messages as in Redis.
-- Every table has row ids: without them, a search reads each large row that it passes.

CREATE TABLE tenants (name TEXT PRIMARY KEY, stamp BLOB NOT NULL, body BLOB NOT NULL);

-- The body comes last, so that a check reads the stamp without it.
CREATE TABLE sessions (
  number INTEGER PRIMARY KEY,
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  instance TEXT NOT NULL,
  stamp BLOB NOT NULL,
  expires_at INTEGER NOT NULL,
  parent INTEGER,
  position TEXT NOT NULL,
  attachment TEXT,
  kept_keys TEXT NOT NULL,
  body BLOB NOT NULL,
  UNIQUE (tenant, id),
  UNIQUE (tenant, position),
  UNIQUE (tenant, attachment)
);
CREATE INDEX sessions_by_parent ON sessions (parent);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

-- `sequence` numbers a tenant's records, and `bytes` is the size of all of them so far.
-- A log of changes has its Redis key as `tenant`. That is a blob, so it equals no tenant's name.
CREATE TABLE log (
  tenant TEXT,
  millis INTEGER,
  sequence INTEGER,
  bytes INTEGER NOT NULL,
  body BLOB NOT NULL,
  PRIMARY KEY (tenant, millis, sequence)
);

-- Everything else, under the names that it has in Redis. A key's members go when it does.
CREATE TABLE keys (key TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, value BLOB NOT NULL);
CREATE INDEX keys_by_expiry ON keys (expires_at);
CREATE TABLE members (
  key TEXT REFERENCES keys ON DELETE CASCADE,
  name,
  value,
  PRIMARY KEY (key, name)
);
