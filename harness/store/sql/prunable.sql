-- Of the runs that match, those whose last event is before $cutoff.
SELECT run_id, status, cost_usd, unpriced_calls
FROM ({matching_runs})
WHERE $cutoff IS NULL OR started_at + to_microseconds((duration_ms * 1000)::BIGINT) < $cutoff
ORDER BY started_at, run_id
