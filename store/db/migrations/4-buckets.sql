-- The S3 buckets that an admin has registered. With no endpoint, it is at AWS.
CREATE TABLE buckets (
    name BYTEA PRIMARY KEY,
    endpoint BYTEA,
    region BYTEA NOT NULL,
    access_key BYTEA NOT NULL,
    secret_key BYTEA NOT NULL
);

-- The groups that may read each.
CREATE TABLE bucket_grants (bucket BYTEA NOT NULL, grp BIGINT NOT NULL, may_write BIGINT NOT NULL, PRIMARY KEY (bucket, grp));
