SELECT round(coalesce(sum(cost_usd), 0), 12), coalesce(sum(unpriced_calls), 0)::BIGINT FROM chosen;
