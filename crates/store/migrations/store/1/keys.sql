-- A revoked key keeps its row, so that revoking the last one does not open the gateway.
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL UNIQUE,
    name TEXT,
    agent TEXT NOT NULL,
    user_name TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);
CREATE INDEX api_keys_by_agent ON api_keys (agent, id);
