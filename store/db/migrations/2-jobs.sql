-- `info` is the job as REST gives it, in JSON. Its state is 'checking' until it has been accepted.
CREATE TABLE jobs (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    state BYTEA NOT NULL,
    queue BYTEA NOT NULL,
    -- What a search looks in, in lower case.
    words TEXT NOT NULL,
    ended BIGINT,
    info BYTEA NOT NULL,
    -- What only one job's own page needs, once it has ended. `info` is then without its bulk.
    timeline BYTEA,
    bulk BYTEA
);
-- A list reads only these, and never the descriptions that it passes over.
CREATE INDEX jobs_listed ON jobs (id, owner, state, queue, words);
CREATE INDEX jobs_by_owner ON jobs (owner, id, state, queue, words);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL;

-- What a job needs in order to go on after a restart. Its files are extents under its own id and the next.
-- The row goes once the job is over and its results and extents have been deleted.
CREATE TABLE plans (job BIGINT PRIMARY KEY, is_over BIGINT NOT NULL, engine BIGINT NOT NULL, plan BYTEA NOT NULL);

-- A task's number is that of its stage times 2^32, and its index.
CREATE TABLE results (job BIGINT NOT NULL, number BIGINT NOT NULL, report BYTEA NOT NULL, PRIMARY KEY (job, number));
CREATE TABLE tasks (
    job BIGINT NOT NULL,
    number BIGINT NOT NULL,
    stage BYTEA NOT NULL,
    node BIGINT NOT NULL,
    -- When it began, since the job was submitted, and how long it took.
    started BIGINT NOT NULL,
    microseconds BIGINT NOT NULL,
    usage BYTEA NOT NULL,
    log BYTEA NOT NULL,
    PRIMARY KEY (job, number)
);

CREATE TABLE events (id BIGINT PRIMARY KEY, owner BIGINT NOT NULL, created BIGINT NOT NULL, event BYTEA NOT NULL);
CREATE INDEX events_by_owner ON events (owner, id);
CREATE INDEX events_by_age ON events (created);

-- The latest event that has been cleared away. A feed cannot be resumed from before it.
ALTER TABLE grid ADD COLUMN expired_event BIGINT NOT NULL DEFAULT 0;
