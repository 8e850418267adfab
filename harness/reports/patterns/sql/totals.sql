SELECT count(*), count(*) FILTER (failed), count(*) FILTER (is_recent) FROM surveyed
