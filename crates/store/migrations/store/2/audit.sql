-- The time of a batch's oldest record, if the batch was written long after it.
ALTER TABLE audit_batches ADD COLUMN late_since BIGINT;
CREATE INDEX audit_by_time ON audit_batches (written_at, number);
CREATE INDEX audit_by_lateness ON audit_batches (late_since, number) WHERE late_since IS NOT NULL;

-- Which batches have records of a user. The hash 0 marks a batch that may have anybody's.
CREATE TABLE audit_users (
    user_hash BIGINT NOT NULL,
    batch BIGINT NOT NULL,
    PRIMARY KEY (user_hash, batch)
);
CREATE INDEX audit_users_by_batch ON audit_users (batch);
INSERT INTO audit_users SELECT 0, number FROM audit_batches;

-- How far each sink has got. One process at a time holds a lease to push to it.
CREATE TABLE audit_sinks (
    id TEXT PRIMARY KEY,
    pushed BIGINT NOT NULL,
    leased_until BIGINT NOT NULL
);
