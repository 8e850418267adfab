-- Examples are the latest conversations, and those that failed if any did.
SELECT
    kind, subject, detail,
    list(number),
    count(*) FILTER (failed),
    count(*) FILTER (is_recent),
    coalesce(arg_max(run_id, number, 3) FILTER (failed), arg_max(run_id, number, 3))
FROM features JOIN surveyed USING (number)
GROUP BY kind, subject, detail
HAVING kind <> 'tag' OR count(*) > 1  -- many tags are ids
ORDER BY kind, subject, detail
