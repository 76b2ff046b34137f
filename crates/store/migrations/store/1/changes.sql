-- Columns are TEXT or BIGINT, which every database reads alike. Times are milliseconds since 1970.

-- One row. Its lock makes changes commit in the order of their numbers.
CREATE TABLE change_counter (latest BIGINT NOT NULL);
INSERT INTO change_counter VALUES (0);

CREATE TABLE changes (
    number BIGINT PRIMARY KEY,
    topic TEXT NOT NULL,
    id TEXT NOT NULL
);
