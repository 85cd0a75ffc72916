CREATE TABLE shareq_outbox (
    id         BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    topic      VARCHAR(249) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    job_id     VARBINARY(256) NOT NULL,
    key_hash   BIGINT,
    record     LONGBLOB NOT NULL,
    created_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)),
    refused    TEXT CHARACTER SET utf8mb4
) ENGINE = InnoDB;
