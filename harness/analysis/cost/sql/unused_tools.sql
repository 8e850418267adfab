-- A provider's own tools make no tool calls, and name their results loosely: bash_code_execution for code_execution.
, paid AS (
    SELECT agent, kind, name, sum(cost_usd) AS cost_usd FROM cost_items SEMI JOIN chosen USING (run_id) GROUP BY ALL
), called AS (
    SELECT DISTINCT tool AS name FROM tool_calls SEMI JOIN chosen USING (run_id)
), served AS (
    FROM paid ANTI JOIN called USING (name) WHERE kind = 'tool result'
)
SELECT agent, list(name ORDER BY name), sum(cost_usd)
FROM paid ANTI JOIN called USING (name)
WHERE kind = 'tool schema' AND cost_usd > 0
    AND NOT EXISTS (FROM served WHERE contains(served.name, paid.name) OR contains(paid.name, served.name))
GROUP BY agent;
