SELECT arg_max(run_id, (started_at, run_id))
FROM matching
WHERE tags['eval.judge'] IS NULL
    AND conversation_id NOT IN (
        SELECT conversation_id FROM runs WHERE parent_run_id <> coalesce(tags['eval.from'], '')
    )
GROUP BY conversation_id
ORDER BY min(started_at), conversation_id
