CREATE TABLE shareq_outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic      text NOT NULL,
    job_id     bytea NOT NULL,
    key_hash   bigint,
    record     bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    refused    text
);
