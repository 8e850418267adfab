SELECT id FROM internal.ids WHERE is_run AND file IN (SELECT unnest($files))
