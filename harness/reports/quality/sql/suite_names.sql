SELECT tags['eval.suite'] AS suite FROM runs WHERE suite IS NOT NULL GROUP BY suite ORDER BY max(started_at) DESC, suite
