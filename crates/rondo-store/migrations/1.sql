CREATE TABLE rondo_store (
    format BIGINT NOT NULL,
    id TEXT NOT NULL,
    state_key TEXT NOT NULL
);

-- Times are in milliseconds since 1970.
CREATE TABLE rondo_records (
    key TEXT NOT NULL PRIMARY KEY,
    version BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    leased_until BIGINT,
    counted_under TEXT,
    data TEXT NOT NULL
);

CREATE INDEX rondo_records_by_expiry ON rondo_records (expires);
CREATE INDEX rondo_records_by_lease ON rondo_records (leased_until)
    WHERE leased_until IS NOT NULL;
CREATE INDEX rondo_records_by_group ON rondo_records (counted_under)
    WHERE counted_under IS NOT NULL;
