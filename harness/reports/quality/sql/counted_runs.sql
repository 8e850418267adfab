-- The runs that count, each with its conversation. A fork does not count, unless it is an eval's trial.
-- A program may hold several conversations in one trial, and those count as one.
WITH forks AS (
    SELECT run.conversation_id
    FROM runs run LEFT JOIN runs parent ON parent.run_id = run.parent_run_id
    WHERE run.parent_run_id <> coalesce(run.tags['eval.from'], '')
        AND NOT coalesce(  -- a program's trial also copies the turns before the one that it starts in
            run.tags['eval.from'] IS NOT NULL AND run.tags['eval.launch'] <> coalesce(parent.tags['eval.launch'], ''),
            false
        )
)
SELECT
    run_id,
    min(conversation_id) OVER (PARTITION BY coalesce(tags['eval.launch'], conversation_id)) AS conversation_id,
    started_at, tags, cost_usd, unpriced_calls
FROM runs ANTI JOIN forks USING (conversation_id)
WHERE tags['eval.bisected'] IS NULL  -- what else a program does in a bisection's fork
