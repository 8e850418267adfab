-- A parameter that is NULL filters nothing, and DuckDB drops its condition before it reads a row.
SELECT *
FROM runs
WHERE ($status IS NULL OR status = $status)
  AND ($agent IS NULL OR agent = $agent)
  AND ($model IS NULL OR len(list_filter(models, lambda used: starts_with(used, $model))) > 0)
  AND ($origin IS NULL OR origin = $origin)
  AND ($conversation IS NULL OR conversation_id = $conversation)
  AND ($since IS NULL OR started_at >= $since)
  AND ($until IS NULL OR started_at < $until)
  AND ($tags IS NULL OR list_has_all(map_entries(tags), $tags::STRUCT(key VARCHAR, value VARCHAR)[]))
  AND ($search IS NULL OR run_id IN (
      SELECT run_id FROM runs
      WHERE regexp_matches(prompt, $search, 'il') OR regexp_matches(output, $search, 'il')
      UNION ALL
      SELECT run_id FROM tool_calls WHERE regexp_matches(output, $search, 'il')
  ))
