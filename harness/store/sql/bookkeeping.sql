-- What the indexer remembers. None of it is public.
CREATE SCHEMA internal;

CREATE TABLE internal.state (layout VARCHAR, inode UBIGINT);

CREATE TABLE internal.files (
    name VARCHAR,
    stamp BIGINT,         -- changes whenever the file does
    live BOOLEAN,         -- it holds a running run, which may die without a further byte
    priced_with VARCHAR,  -- the price list, if it holds a call that was recorded without a cost
    problem VARCHAR,
);

-- Every run id and attempt id in a file, whether or not another file has it too.
CREATE TABLE internal.ids (file VARCHAR, id VARCHAR, is_run BOOLEAN);
