-- Times are milliseconds since 1970.
CREATE TABLE catalogs (
    key TEXT PRIMARY KEY,
    used_at INTEGER NOT NULL,
    value BLOB NOT NULL
);
CREATE INDEX catalogs_by_use ON catalogs (used_at);

CREATE TABLE claims (
    key TEXT PRIMARY KEY,
    owner INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
