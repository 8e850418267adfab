-- Each try at an eval's trial, which is one conversation. A resume tries a trial again if it was cut off.
SELECT
    conversation_id,
    any_value(tags['eval.execution']) AS execution,
    any_value(tags['eval.hash']) AS case_hash,
    any_value(tags['eval.trial']) AS number,
    any_value(tags) AS tags,
    min(started_at) AS began,
    list(run_id ORDER BY started_at, run_id) AS run_ids,
    bool_or(run_id IN (SELECT run_id FROM scores WHERE scored_by = 'eval'))
        AND NOT bool_or(run_id IN (SELECT run_id FROM run_scores WHERE value IS NULL)) AS is_finished,
    row_number() OVER (PARTITION BY execution, case_hash, number ORDER BY began DESC) > 1 AS is_superseded
FROM counted_runs
WHERE tags['eval.execution'] IS NOT NULL
GROUP BY conversation_id
