-- A parameter that is NULL filters nothing, and DuckDB drops its condition before it reads a row.
SELECT *
FROM runs
WHERE ($status IS NULL OR status = $status OR ($status = 'waiting' AND run_id IN (SELECT run_id FROM internal.asking)))
  AND ($except_ids IS NULL OR NOT list_contains($except_ids::VARCHAR[], run_id))
  AND ($agent IS NULL OR agent = $agent)
  AND ($model IS NULL OR len(list_filter(models, lambda used: starts_with(used, $model))) > 0)
  AND ($origin IS NULL OR origin = $origin)
  AND ($conversation IS NULL OR conversation_id = $conversation)
  AND ($since IS NULL OR started_at >= $since)
  AND ($until IS NULL OR started_at < $until)
  AND ($tags IS NULL OR list_bool_and([
      coalesce(tags[tag.key] = tag.value OR ends_with(tags[tag.key], tag.digest), false)  -- a masked value has a digest
      FOR tag IN $tags::STRUCT(key VARCHAR, value VARCHAR, digest VARCHAR)[]
  ]))
  AND ($tool_errors IS NULL OR tool_errors + tool_text_errors > 0)
  AND ($forks IS NULL OR (parent_run_id IS NOT NULL) = ($forks = 'only'))
  AND ($finding IS NULL OR run_id IN (SELECT run_id FROM findings WHERE cause = $finding))
  AND ($search IS NULL OR run_id IN (
      SELECT run_id FROM runs
      WHERE regexp_matches(prompt, $search, 'il') OR regexp_matches(output, $search, 'il')
         OR regexp_matches(concat_ws(chr(10), run_id, trace_id, agent, detail, array_to_string(map_values(tags), chr(10))), $search, 'il')
      UNION ALL
      SELECT run_id FROM tool_calls WHERE regexp_matches(tool, $search, 'il') OR regexp_matches(output, $search, 'il')
      UNION ALL
      SELECT run_id FROM model_calls WHERE regexp_matches(concat_ws(chr(10), agent, error, error_message), $search, 'il')
      UNION ALL
      SELECT run_id FROM server_tool_calls WHERE regexp_matches(tool, $search, 'il')
      UNION ALL
      SELECT run_id FROM internal.message_parts WHERE kind = 'text' AND regexp_matches(text, $search, 'il')
  ))
  AND ($scores IS NULL OR run_id IN (
      WITH wanted AS (SELECT unnest($scores::STRUCT(name VARCHAR, test VARCHAR, number DOUBLE)[], recursive := true)),
      checked AS (
          SELECT run_id, CASE test
              WHEN 'scored' THEN count(value) > 0
              WHEN 'unscored' THEN count(value) = 0
              WHEN 'passed' THEN bool_and(passed)
              WHEN 'failed' THEN NOT bool_and(passed)
              WHEN '=' THEN bool_or(value = number)
              WHEN '<' THEN min(value) < number
              WHEN '<=' THEN min(value) <= number
              WHEN '>' THEN max(value) > number
              WHEN '>=' THEN max(value) >= number
          END AS holds
          FROM (
              SELECT run_id, wanted.*, value, passed FROM run_scores JOIN wanted ON wanted.name IN ('', run_scores.name)
              UNION ALL
              SELECT run_id, wanted.*, NULL, NULL FROM runs, wanted  -- so that a run with no score is checked too
          )
          GROUP BY run_id, name, test, number
      )
      SELECT run_id FROM checked GROUP BY run_id HAVING bool_and(holds IS TRUE)
  ))
