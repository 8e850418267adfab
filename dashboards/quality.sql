-- title: Quality
-- Scores over time, by release and against cost. A conversation counts once, and forks are left out.
-- These are plain means over conversations. "harness quality" weighs cases alike, and adds intervals and verdicts.

-- panel: Scores
SELECT name AS score, count(value) AS conversations, count(*) - count(value) AS unscored, avg(value) AS mean,
    100 * avg(passed::INTEGER) AS passed_pct, count(*) FILTER (model_labelled) AS model_labelled
FROM internal.conversation_scores()
GROUP BY name
ORDER BY conversations DESC, score;

-- panel: Mean score by day
-- chart: line
SELECT started_at::DATE AS day, name AS score, avg(value) AS mean
FROM internal.conversation_scores()
WHERE value IS NOT NULL
GROUP BY ALL
ORDER BY day, score;

-- panel: By release
SELECT release, name AS score, min(started_at) AS first_run, count(value) AS conversations, avg(value) AS mean
FROM internal.conversation_scores()
GROUP BY ALL
ORDER BY score, first_run DESC;

-- panel: Quality against cost
-- chart: scatter
-- A point for each execution of an eval, and for each model in other runs. One with an unpriced call is left out.
SELECT concat_ws(': ', name, coalesce(variant, model)) AS name, avg(cost_usd) AS cost_of_a_conversation_usd,
    avg(value) AS mean
FROM internal.conversation_scores()
WHERE value IS NOT NULL
GROUP BY 1, suite, execution
HAVING sum(unpriced_calls) = 0
ORDER BY 1, cost_of_a_conversation_usd;

-- panel: Variants
-- The latest executions of evals.
SELECT suite, variant, min(started_at) AS started_at, name AS score, count(value) AS trials,
    count(*) - count(value) AS unscored, avg(value) AS mean, sum(cost_usd) AS cost_usd, sum(unpriced_calls) AS unpriced_calls
FROM internal.conversation_scores()
WHERE variant IS NOT NULL
GROUP BY suite, variant, execution, name
ORDER BY started_at DESC, score
LIMIT 50;

-- panel: Latest failures
SELECT run_id, agent, name AS score, comment, model_labelled
FROM run_scores JOIN runs USING (run_id)
WHERE NOT passed AND parent_run_id IS NULL
ORDER BY started_at DESC
LIMIT 20;
