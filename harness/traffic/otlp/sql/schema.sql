PRAGMA journal_mode = WAL;

-- Each span or log record once, masked and compressed. The key of a span is its id.
CREATE TABLE IF NOT EXISTS spans (
    arrival INTEGER PRIMARY KEY, trace_id TEXT, key TEXT, ended REAL, facts BLOB, UNIQUE (trace_id, key)
);

-- The traces whose conversations must be built again.
CREATE TABLE IF NOT EXISTS pending (ticket INTEGER PRIMARY KEY AUTOINCREMENT, trace_id TEXT);
CREATE INDEX IF NOT EXISTS pending_by_trace ON pending (trace_id);

-- Traces that share a link may belong to one conversation.
CREATE TABLE IF NOT EXISTS links (link TEXT, time REAL, trace_id TEXT, PRIMARY KEY (link, time, trace_id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS links_by_trace ON links (trace_id);

-- The conversation that took each span, by the id of its first run. One that is not `built` is a run of our own.
CREATE TABLE IF NOT EXISTS owners (
    trace_id TEXT, span_id TEXT, run_id TEXT, built INTEGER, PRIMARY KEY (trace_id, span_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS owners_by_run ON owners (run_id);
