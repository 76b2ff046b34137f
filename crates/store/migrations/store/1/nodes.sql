-- The running gateways. Each raises `beat` while it lives, so no clocks are compared.
CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    -- Random, and new each time that the node joins.
    term BIGINT NOT NULL,
    address TEXT NOT NULL,
    beat BIGINT NOT NULL
);

-- The sessions and principals that are in use across nodes.
CREATE TABLE conversations (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    -- The term of the node that holds what cannot move.
    owner BIGINT,
    is_ended BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE INDEX conversations_by_expiry ON conversations (expires_at);
