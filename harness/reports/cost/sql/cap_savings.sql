SELECT name, sum(cost_usd * (1 - $cap / tokens))
FROM cost_items SEMI JOIN chosen USING (run_id)
WHERE kind = 'tool result' AND tokens > $cap AND cost_usd IS NOT NULL
    AND name IN (SELECT tool FROM tool_calls) -- the results of a provider's own tools cannot be cut
GROUP BY name;
