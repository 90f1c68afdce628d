-- Times are microseconds since 1970. Text is UTF-8 in BYTEA, so that it is ordered by its bytes.

-- One row. Every transaction ends by updating it under its own epoch. Ids below 16 have fixed meanings.
CREATE TABLE leader (epoch BIGINT NOT NULL, next_id BIGINT NOT NULL);
INSERT INTO leader VALUES (0, 16);

-- One row, from the grid's first start.
CREATE TABLE grid (secret BYTEA NOT NULL, authority_key BYTEA NOT NULL, authority BYTEA NOT NULL);

CREATE TABLE nodes (
    id BIGINT PRIMARY KEY,
    public_key BYTEA NOT NULL UNIQUE,
    address BYTEA NOT NULL,
    rack BYTEA NOT NULL,
    role TEXT NOT NULL,
    draining BIGINT NOT NULL,
    -- The row stays, so that the number is never given to another.
    removed BIGINT NOT NULL,
    -- When its last scrub ended, and the last block that the present one has passed.
    scrubbed BIGINT NOT NULL,
    scrubbed_to BIGINT NOT NULL,
    node_group BYTEA NOT NULL
);

-- Each user has a group of the same id and name.
CREATE TABLE users (
    id BIGINT PRIMARY KEY,
    name BYTEA NOT NULL UNIQUE,
    admin BIGINT NOT NULL,
    disabled BIGINT NOT NULL DEFAULT 0,
    -- Whether it was an admin who disabled it, and whether a provisioning service has held its keys.
    locked BIGINT NOT NULL DEFAULT 0,
    provisioned BIGINT NOT NULL DEFAULT 0,
    -- An Argon2 hash, as a PHC string.
    password BYTEA,
    -- At the single sign-on provider.
    subject BYTEA UNIQUE,
    budget BYTEA
);
CREATE TABLE groups (id BIGINT PRIMARY KEY, name BYTEA NOT NULL UNIQUE, quota_bytes BIGINT, quota_names BIGINT, budget BYTEA);
CREATE TABLE members (member BIGINT NOT NULL, grp BIGINT NOT NULL, PRIMARY KEY (member, grp)) /* clustered */;
CREATE INDEX members_by_group ON members (grp);

CREATE TABLE tokens (
    hash BYTEA PRIMARY KEY,
    id BIGINT NOT NULL UNIQUE,
    -- 0 for an API token, 1 a session, 2 a one-time code, and 3 a join token, which has no owner.
    kind BIGINT NOT NULL,
    owner BIGINT,
    scope BYTEA NOT NULL,
    note BYTEA NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT
) /* clustered */;
CREATE INDEX tokens_by_end ON tokens (expires) WHERE expires IS NOT NULL;
CREATE INDEX tokens_by_owner ON tokens (owner);

-- What mutations with an idempotency key answered, as JSON.
CREATE TABLE answers (
    owner BIGINT NOT NULL,
    name BYTEA NOT NULL,
    digest BYTEA NOT NULL,
    answer BYTEA NOT NULL,
    created BIGINT NOT NULL,
    PRIMARY KEY (owner, name)
);
CREATE INDEX answers_by_age ON answers (created);

-- Files and folders. A folder's size, files and folders are totals of all that is beneath it.
CREATE TABLE entries (
    parent BIGINT NOT NULL,
    name BYTEA NOT NULL,
    id BIGINT NOT NULL,
    is_folder BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    grp BIGINT NOT NULL,
    mode BIGINT NOT NULL,
    size BIGINT NOT NULL,
    modified BIGINT NOT NULL,
    hash BYTEA,
    files BIGINT NOT NULL DEFAULT 0,
    folders BIGINT NOT NULL DEFAULT 0,
    replicas BIGINT,
    quota_bytes BIGINT,
    quota_names BIGINT,
    PRIMARY KEY (parent, name)
) /* clustered */;
CREATE UNIQUE INDEX entries_by_id ON entries (id);
CREATE INDEX subfolders ON entries (parent, is_folder, id) WHERE is_folder = 1;
CREATE INDEX quotas ON entries (quota_bytes) WHERE quota_bytes IS NOT NULL OR quota_names IS NOT NULL;

-- The bytes of a file from `start` are `len` bytes of a block from `skip`.
CREATE TABLE extents (
    file BIGINT NOT NULL,
    start BIGINT NOT NULL,
    block BIGINT NOT NULL,
    skip BIGINT NOT NULL,
    len BIGINT NOT NULL,
    replicas BIGINT NOT NULL,
    PRIMARY KEY (file, start)
) /* clustered */;
CREATE INDEX extents_by_block ON extents (block);

-- A whole path is too long for an index of PostgreSQL's, so its hash stands in.
CREATE TABLE trash (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    path BYTEA NOT NULL,
    path_hash BYTEA NOT NULL,
    removed BIGINT NOT NULL
);
CREATE INDEX trash_by_path ON trash (owner, path_hash);
CREATE INDEX trash_by_owner ON trash (owner, id);
CREATE INDEX trash_by_age ON trash (removed);

-- Entries whose extents may ask for the wrong number of replicas, and the last name that has been put right.
CREATE TABLE unsettled (id BIGINT PRIMARY KEY, done BYTEA NOT NULL);

-- Uploads that are under way or broke off, and their pieces.
CREATE TABLE uploads (id BIGINT PRIMARY KEY, owner BIGINT NOT NULL, path_hash BYTEA NOT NULL, touched BIGINT NOT NULL);
CREATE UNIQUE INDEX uploads_by_path ON uploads (owner, path_hash);
CREATE TABLE pieces (
    upload BIGINT NOT NULL,
    number BIGINT NOT NULL,
    block BIGINT NOT NULL,
    digest BYTEA NOT NULL,
    PRIMARY KEY (upload, number)
) /* clustered */;
CREATE INDEX pieces_by_block ON pieces (block);

CREATE TABLE blocks (
    id BIGINT PRIMARY KEY,
    hash BYTEA NOT NULL UNIQUE,
    owner BIGINT NOT NULL,
    -- Before and after compression.
    len BIGINT NOT NULL,
    size BIGINT NOT NULL,
    wanted BIGINT NOT NULL,
    -- When to look again at whether it is needed and has its replicas.
    due BIGINT,
    -- Why it is worth packing again, if it is: 1 for small, 2 for largely unused.
    loose BIGINT
) /* clustered */;
CREATE INDEX blocks_due ON blocks (due) WHERE due IS NOT NULL;
CREATE INDEX blocks_loose ON blocks (owner, wanted, loose) WHERE loose IS NOT NULL;

-- A row is committed before its node is sent anything, so no crash leaves a replica that is not known here.
CREATE TABLE replicas (
    block BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    node BIGINT NOT NULL,
    -- 0 for writing, 1 stored, 2 damaged, 3 missing.
    state BIGINT NOT NULL,
    PRIMARY KEY (block, generation)
) /* clustered */;
CREATE INDEX replicas_by_node ON replicas (node, block);

-- Orders to delete, kept until the node has carried them out.
CREATE TABLE deletions (
    node BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    PRIMARY KEY (node, generation)
) /* clustered */;
