-- Run once, with the first note, since only then is the length of a vector known.
CREATE TABLE store (
    key BLOB NOT NULL,   -- for the digests in `person`
    probe BLOB NOT NULL  -- the vector of a fixed sentence, by which the embedder is recognised
);
CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL,
    text TEXT NOT NULL,
    saved_at REAL NOT NULL,
    UNIQUE (person, text)
);
-- A search reads one person's partition only. Each takes space a chunk at a time, and most people have few notes.
CREATE VIRTUAL TABLE vectors USING vec0(
    person TEXT PARTITION KEY,
    vector FLOAT[{dimensions}] distance_metric=cosine,
    chunk_size=32
);
INSERT INTO store VALUES (randomblob(32), :probe);
