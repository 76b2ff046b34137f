-- A key with a role needs no agent, and then has an empty one. The groups are a JSON array.
ALTER TABLE api_keys ADD COLUMN role_name TEXT;
ALTER TABLE api_keys ADD COLUMN group_names TEXT;

-- The people who have signed in or have been suspended.
CREATE TABLE users (
    name TEXT PRIMARY KEY,
    signed_in_at BIGINT,
    suspended_at BIGINT,
    suspended_by TEXT,
    reason TEXT,
    -- 1 from a suspension until a gateway has logged the user out of the servers.
    must_log_out BIGINT NOT NULL
);

-- One person's sign-in with one client.
CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY,
    user_name TEXT NOT NULL,
    -- The hash of the one code or refresh token that works now.
    secret_hash TEXT NOT NULL,
    sealed_record TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_name, created_at);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

-- What one owner has used of one rule's quota in the current period.
CREATE TABLE quotas (
    -- A digest of the next four columns, of which two may be too long for an index.
    id TEXT PRIMARY KEY,
    rule_level TEXT NOT NULL,
    rule_name TEXT NOT NULL,
    -- Empty if all agents count together.
    agent TEXT NOT NULL,
    owner TEXT NOT NULL,
    used BIGINT NOT NULL,
    allowed BIGINT NOT NULL,
    resets_at BIGINT NOT NULL
);
