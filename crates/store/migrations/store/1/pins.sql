-- The definitions that one server of one agent may offer, and those that wait for a person.
CREATE TABLE pins (
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    revision BIGINT NOT NULL,
    sealed_record TEXT NOT NULL,
    PRIMARY KEY (agent, server)
);
