-- A row for each feature of each surveyed conversation, with the first place that shows it.
CREATE OR REPLACE TEMP TABLE features AS
WITH turns AS (
    SELECT number, run_id, started_at, tags FROM runs JOIN surveyed USING (conversation_id)
), calls AS (
    SELECT run_id, path, tool, seq FROM tool_calls WHERE attempt = 1
    UNION ALL
    SELECT run_id, path, tool, seq FROM server_tool_calls
), errors AS (
    -- A traceback's last line says what went wrong.
    SELECT run_id, path, tool, seq, input,
        left(if(starts_with(output, 'Traceback'), regexp_extract(right(output, 1000), '(.*)\s*$', 1), output), 1000) AS message
    FROM tool_calls
    WHERE is_error OR is_text_error
), messages AS (
    -- An id is an argument that the message repeats, or a word with a digit or an @ in it.
    SELECT *,
        regexp_extract_all(left(coalesce(input::VARCHAR, ''), 2000), '"([^"\\]{3,80})"\s*[,\]}]', 1) AS arguments,
        list_reduce(arguments, lambda text, argument: replace(text, argument, '0'), message) AS without_arguments,
        regexp_replace(without_arguments, '([\pL_]+[-.+])*[\pL_]*[\pN@]([\pL\pN_@]|[-.,:/+][\pL\pN])*', '#', 'g') AS without_ids
    FROM errors
    WHERE $name IS NULL
), found(run_id, path, seq, kind, subject, detail) AS (
    SELECT run_id, path, seq, 'called', tool, '' FROM calls
    UNION ALL
    SELECT run_id, path, seq, 'called_again', tool, ''
    FROM calls JOIN turns USING (run_id)
    WHERE $name IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY number, tool ORDER BY started_at, seq) = 2
    UNION ALL
    SELECT run_id, path, seq, 'tool_error', tool, '' FROM errors WHERE $name IS NOT NULL
    UNION ALL
    SELECT run_id, path, seq, 'tool_error', tool, left(trim(regexp_replace(coalesce(without_ids, ''), '\s+', ' ', 'g')), 200)
    FROM messages
    UNION ALL
    SELECT run_id, path, rank, 'finding', cause, coalesce(subject, '')
    FROM findings
    WHERE $name IS NOT NULL AND cause NOT IN ('failed_score', 'tool_error', 'tool_text_error')
    UNION ALL
    SELECT run_id, NULL, 0, 'tag', tag.key || '=' || tag.value, ''
    FROM (SELECT run_id, unnest(map_entries(tags)) AS tag FROM turns)
    WHERE lower(tag.key) <> lower($name) AND (tag.key NOT LIKE 'eval.%' OR tag.key IN ('eval.suite', 'eval.variant', 'eval.case'))
    UNION ALL
    SELECT coalesce(path_run_id, run_id), path, 0, 'label', label, name FROM scores WHERE label IS NOT NULL
)
SELECT number, kind, subject, detail, unnest(arg_min({'run_id': run_id, 'path': path}, (started_at, seq)))
FROM found JOIN turns USING (run_id)
GROUP BY number, kind, subject, detail
