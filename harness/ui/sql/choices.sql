-- What the filters of the runs page offer.
SELECT
    (SELECT list(DISTINCT agent ORDER BY agent)[:200] FROM runs) AS agents,
    (SELECT list(DISTINCT model ORDER BY model)[:200] FROM (SELECT unnest(models) AS model FROM runs)) AS models
