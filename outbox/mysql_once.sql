CREATE TABLE shareq_once (
    key_hash   BINARY(32) NOT NULL PRIMARY KEY,
    created_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)),
    INDEX (created_at)
) ENGINE = InnoDB;
