-- The forks of each run's latest bisection with this set-up, or with any if $setup is NULL. Unscored ones are left out.
SELECT parent_run_id, tags['eval.bisection'], forked_at, coalesce(passed, value = 1)
FROM runs JOIN run_scores USING (run_id)
WHERE tags['eval.bisected'] = parent_run_id AND name = tags['eval.scorer'] AND value IS NOT NULL
    AND ($setup IS NULL OR tags['eval.setup'] = $setup)
QUALIFY tags['eval.bisection'] = max(tags['eval.bisection']) OVER (PARTITION BY parent_run_id)
