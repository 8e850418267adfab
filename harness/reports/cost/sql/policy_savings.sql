SELECT chosen.agent, policy, sum(saving_usd)
FROM cache_policies JOIN chosen USING (run_id)
GROUP BY ALL;
