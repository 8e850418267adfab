SELECT name, stamp, list(id)
FROM internal.files JOIN internal.ids ON file = name AND is_run
GROUP BY ALL
