-- The conversations of one case, or of every case if $case is NULL, with the scores that they passed and failed.
SELECT
    tags['eval.suite'] AS suite,
    coalesce(tags['eval.hash'], tags['eval.case']) AS case_key,
    conversation_id,
    arg_max(cassette, started_at),
    bool_or(run_id NOT IN (SELECT run_id FROM counted_runs)),
    coalesce(list(name) FILTER (passed), []),
    coalesce(list(name) FILTER (NOT passed), [])
FROM runs JOIN run_scores USING (run_id)
WHERE tags['eval.case'] IS NOT NULL AND ($case IS NULL OR (case_key = $case AND suite IS NOT DISTINCT FROM $suite))
GROUP BY suite, case_key, conversation_id
ORDER BY max(started_at) DESC, conversation_id
