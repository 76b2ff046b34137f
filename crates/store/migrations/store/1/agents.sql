CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    -- Random, so that an agent made again under an old name shares none with its forerunner.
    revision BIGINT NOT NULL,
    sealed_spec TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
