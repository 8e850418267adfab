SELECT name, stamp FROM internal.files WHERE live OR name IN (SELECT unnest($files::VARCHAR[]))
