DELETE FROM vectors WHERE rowid = :id;
DELETE FROM notes WHERE id = :id;
