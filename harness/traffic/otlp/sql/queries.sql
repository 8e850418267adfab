-- name: stage
CREATE TEMP TABLE IF NOT EXISTS arriving (trace_id TEXT, key TEXT, ended REAL, facts BLOB);

-- name: add_staged
INSERT OR IGNORE INTO spans (trace_id, key, ended, facts) SELECT * FROM arriving ORDER BY rowid;

-- name: add_pending
INSERT INTO pending (trace_id) SELECT trace_id FROM arriving GROUP BY trace_id ORDER BY min(rowid);

-- name: next_pending
SELECT ticket, trace_id FROM pending WHERE ticket > :after AND ticket <= :last ORDER BY ticket LIMIT 1;

-- name: first_ticket
SELECT min(ticket) FROM pending WHERE trace_id = :trace_id;

-- name: spans_of
SELECT facts FROM spans WHERE trace_id IN (SELECT value FROM json_each(:traces)) ORDER BY arrival;

-- name: built_with
SELECT DISTINCT trace_id FROM owners WHERE built AND run_id = :run_id;

-- name: built_from
SELECT DISTINCT run_id FROM owners WHERE built AND trace_id = :trace_id;

-- name: owners_of
SELECT trace_id, span_id, run_id FROM owners WHERE built AND trace_id IN (SELECT value FROM json_each(:traces));

-- name: nearest_before
SELECT trace_id FROM links WHERE link = :link AND time <= :time ORDER BY time DESC LIMIT :most;

-- name: nearest_after
SELECT trace_id FROM links WHERE link = :link AND time >= :time ORDER BY time LIMIT :most;

-- name: unowned_traces
SELECT trace_id FROM spans WHERE trace_id NOT IN (SELECT trace_id FROM owners UNION SELECT trace_id FROM pending)
GROUP BY trace_id HAVING :cutoff IS NULL OR max(ended) < :cutoff;

-- name: owning_runs
SELECT DISTINCT run_id FROM owners;

-- name: runs_to_rebuild
SELECT DISTINCT run_id FROM owners WHERE trace_id IN (SELECT trace_id FROM pending);

-- name: erase_owners
DELETE FROM owners WHERE run_id IN (SELECT value FROM json_each(:runs)) RETURNING trace_id, span_id;

-- name: erase_span
-- A log record's key starts with its span's id.
DELETE FROM spans WHERE trace_id = :trace_id AND key BETWEEN :span_id AND :span_id || char(1114111);

-- name: erase_unowned_spans
-- Not those that have just arrived, since their calls are in no total yet.
DELETE FROM spans WHERE trace_id = :trace_id AND trace_id NOT IN (SELECT trace_id FROM pending)
AND substr(key, 1, 16) NOT IN (SELECT span_id FROM owners WHERE trace_id = :trace_id);
