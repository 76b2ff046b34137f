-- One row: the id of the key that every process seals with, once one has sealed anything.
CREATE TABLE secret_key (id TEXT);
INSERT INTO secret_key VALUES (NULL);
