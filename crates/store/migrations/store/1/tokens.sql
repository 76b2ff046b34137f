CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    -- Empty if no agent owns it.
    agent TEXT NOT NULL,
    sealed_value TEXT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX tokens_by_agent ON tokens (agent);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

CREATE TABLE token_leases (
    id TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
