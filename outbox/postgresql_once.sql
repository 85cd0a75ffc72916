CREATE TABLE shareq_once (
    key_hash   bytea PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX shareq_once_created_at ON shareq_once (created_at);
