SELECT arg_max(run_id, (started_at, run_id))
FROM matching
WHERE tags['eval.judge'] IS NULL AND run_id IN (SELECT run_id FROM counted_runs)
    AND ($midway_trials OR conversation_id NOT IN (SELECT conversation_id FROM runs WHERE tags['eval.from'] IS NOT NULL))
GROUP BY conversation_id
ORDER BY min(started_at), conversation_id
