-- What the filters of the runs page offer.
SELECT
    (SELECT list(agent ORDER BY agent)[:200] FROM (SELECT DISTINCT agent FROM runs)) AS agents,
    (SELECT list(model ORDER BY model)[:200] FROM (SELECT DISTINCT unnest(models) AS model FROM runs)) AS models,
    (SELECT list(cause ORDER BY cause) FROM (SELECT DISTINCT cause FROM findings)) AS causes,
    (SELECT list(name ORDER BY name)[:50] FROM (SELECT DISTINCT name FROM scores)) AS scores
