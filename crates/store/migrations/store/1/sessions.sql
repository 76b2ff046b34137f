CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    user_name TEXT,
    sealed_settings TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX sessions_by_agent ON sessions (agent, id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
