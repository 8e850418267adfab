SELECT id, text, saved_at FROM notes WHERE person = :person ORDER BY id
