-- Each suite with each of its scores, in the order in which the quality page picks its default: the latest suite, and
-- the score that most of its runs have. Runs of no suite come last, as the suite ''.
SELECT coalesce(tags['eval.suite'], '') AS suite, name
FROM run_scores JOIN runs USING (run_id)
GROUP BY suite, name
ORDER BY suite = '', max(max(started_at)) OVER (PARTITION BY suite) DESC, suite, count(value) DESC, name
