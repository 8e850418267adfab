-- Stored in the index, for the quality dashboard: a row for each conversation and score, without forks.
CREATE MACRO internal.conversation_scores() AS TABLE
WITH conversations AS (
    SELECT
        conversation_id,
        min(started_at) AS started_at,
        arg_max(release, started_at) AS release,
        arg_max(model, started_at) AS model,
        max(tags['eval.suite']) AS suite,
        max(tags['eval.variant']) AS variant,
        max(tags['eval.execution']) AS execution,
        sum(cost_usd) AS cost_usd,
        sum(unpriced_calls) AS unpriced_calls
    FROM runs
    GROUP BY conversation_id
    HAVING count(parent_run_id) = 0
)
FROM conversations JOIN (
    SELECT conversation_id, name, avg(value) AS value, bool_and(passed) AS passed, bool_or(model_labelled) AS model_labelled
    FROM run_scores JOIN runs USING (run_id)
    GROUP BY ALL
) USING (conversation_id);
