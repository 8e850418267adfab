SELECT name FROM run_scores LEFT JOIN scores USING (run_id, name) GROUP BY name ORDER BY max(scored_at) DESC NULLS LAST, name
