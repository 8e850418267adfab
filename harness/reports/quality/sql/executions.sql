SELECT
    execution,
    any_value(tags['eval.suite']),
    any_value(tags['eval.variant']),
    any_value(tags['eval.setup']),
    max(try_cast(tags['eval.planned'] AS INTEGER)),
    count(*) FILTER (is_finished AND NOT is_superseded)
FROM attempts
GROUP BY execution
ORDER BY min(began), execution
