-- One row, once the queues have been changed. `policy` is JSON, as REST gives it.
CREATE TABLE policy (version BIGINT NOT NULL, policy BYTEA NOT NULL);

-- The groups that a job is shared with.
CREATE TABLE job_readers (grp BIGINT NOT NULL, job BIGINT NOT NULL, PRIMARY KEY (grp, job)) /* clustered */;
CREATE INDEX readers_by_job ON job_readers (job);

-- What a job that has not ended has been charged. The row goes with its plan.
CREATE TABLE charges (
    job BIGINT PRIMARY KEY,
    fuel BIGINT NOT NULL,
    core_seconds DOUBLE PRECISION NOT NULL,
    memory_gib_seconds DOUBLE PRECISION NOT NULL
) /* clustered */;

-- Hours and days are counted from 1970, in UTC.
CREATE TABLE spending (
    hour BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    queue BYTEA NOT NULL,
    fuel BIGINT NOT NULL,
    core_seconds DOUBLE PRECISION NOT NULL,
    memory_gib_seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, owner, queue)
) /* clustered */;
CREATE INDEX spending_by_owner ON spending (owner, hour);
CREATE TABLE storage (day BIGINT NOT NULL, owner BIGINT NOT NULL, bytes BIGINT NOT NULL, PRIMARY KEY (day, owner)) /* clustered */;
CREATE INDEX blocks_by_owner ON blocks (owner, len);

-- Users who have been removed. While one is being purged, `purged_to` is the last entry that has been looked at,
-- and `heir` gets their folders that hold something of another's.
CREATE TABLE former_users (id BIGINT PRIMARY KEY, name BYTEA NOT NULL, heir BIGINT NOT NULL, purged_to BIGINT);
CREATE INDEX purges ON former_users (id) WHERE purged_to IS NOT NULL;

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    created BIGINT NOT NULL,
    kind BYTEA NOT NULL,
    actor BYTEA,
    address BYTEA,
    detail BYTEA NOT NULL
);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_kind ON audit (kind, id);
CREATE INDEX audit_by_age ON audit (created);
