-- A provider names the uses of its own tools loosely: bash_code_execution for code_execution, or codeExecution.
, offered AS (
    SELECT agent, name, replace(lower(name), '_', '') AS plain, sum(cost_usd) AS cost_usd
    FROM cost_items SEMI JOIN chosen USING (run_id)
    WHERE kind = 'tool schema'
    GROUP BY ALL
), called AS (
    SELECT DISTINCT tool AS name FROM tool_calls SEMI JOIN chosen USING (run_id)
), served AS (
    SELECT uses.agent, offered.name
    FROM (SELECT DISTINCT agent, replace(lower(tool), '_', '') AS plain FROM server_tool_calls SEMI JOIN chosen USING (run_id)) uses
    LEFT JOIN offered ON offered.agent = uses.agent AND (contains(uses.plain, offered.plain) OR contains(offered.plain, uses.plain))
)
SELECT agent, list(name ORDER BY name), sum(cost_usd)
FROM offered ANTI JOIN called USING (name) ANTI JOIN served USING (agent, name)
-- A use that fits no name, as of a remote MCP server's tool, may have been of any of them.
WHERE cost_usd > 0 AND agent NOT IN (SELECT agent FROM served WHERE name IS NULL)
GROUP BY agent;
