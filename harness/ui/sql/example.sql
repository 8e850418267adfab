SELECT run_id, agent, status, steps, cost_usd, prompt
FROM runs
ORDER BY cost_usd DESC NULLS LAST
LIMIT 20
