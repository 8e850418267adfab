-- Of the runs that match, those whose last event is before $cutoff.
SELECT run_id, status, cost_usd, unpriced_calls, status = 'waiting' AND run_id NOT IN (
    SELECT after_run_id FROM runs WHERE after_run_id IS NOT NULL  -- the first release left such a turn waiting
)
FROM ({matching_runs})
WHERE $cutoff IS NULL OR started_at + to_microseconds((duration_ms * 1000)::BIGINT) < $cutoff
ORDER BY started_at, run_id
