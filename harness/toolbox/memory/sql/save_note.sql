INSERT INTO notes (person, text, saved_at) VALUES (:person, :text, :saved_at)
ON CONFLICT DO UPDATE SET saved_at = excluded.saved_at;
INSERT INTO vectors (rowid, person, vector)
SELECT id, person, :vector FROM notes
WHERE person = :person AND text = :text AND NOT EXISTS (SELECT 1 FROM vectors WHERE rowid = notes.id);
