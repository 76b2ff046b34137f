-- A row lasts while its call waits. `owner` is the waiting process, which renews `alive_until`.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    agent TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    alive_until BIGINT NOT NULL,
    is_approved BIGINT,
    approver TEXT,
    note TEXT,
    sealed_request TEXT NOT NULL
);

-- The labels and counters of one session or principal.
CREATE TABLE marks (
    agent TEXT NOT NULL,
    holder TEXT NOT NULL,
    marks TEXT NOT NULL,
    PRIMARY KEY (agent, holder)
);

-- One row. Its lock makes batches commit in the order of their numbers.
CREATE TABLE audit_counter (batches BIGINT NOT NULL, bytes BIGINT NOT NULL);
INSERT INTO audit_counter VALUES (0, 0);

-- `records` has one JSON object on each line. A batch carries its own limits, so that a process
-- with another config cannot shorten its life.
CREATE TABLE audit_batches (
    number BIGINT PRIMARY KEY,
    written_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    expires_at_bytes BIGINT NOT NULL,
    records TEXT NOT NULL,
    -- Its writer's choice, so that a batch that is sent again after a lost answer is kept once.
    id TEXT NOT NULL UNIQUE
);
CREATE INDEX audit_by_expiry ON audit_batches (expires_at);
CREATE INDEX audit_by_bytes ON audit_batches (expires_at_bytes);
