-- Long-context tiers begin at whole thousands of tokens, so the calls of one row share a tier.
SELECT
    agent, model,
    ceil((input_tokens + coalesce(cache_read_tokens, 0) + coalesce(cache_write_tokens, 0)) / 1000)::BIGINT * 1000,
    cost_usd IS NOT NULL,
    sum(cost_usd - fee_usd),
    sum(input_tokens)::BIGINT, sum(cache_read_tokens)::BIGINT, sum(cache_write_tokens)::BIGINT,
    sum(output_tokens)::BIGINT, sum(cache_write_1h_tokens)::BIGINT
FROM model_calls SEMI JOIN chosen USING (run_id)
WHERE input_tokens IS NOT NULL AND output_tokens IS NOT NULL
GROUP BY ALL;
