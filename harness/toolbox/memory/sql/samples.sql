-- Texts with the vectors that this store's embedder gave them.
SELECT :probe_text, probe FROM store
UNION ALL
SELECT text, (SELECT vector FROM vectors WHERE rowid = notes.id) FROM notes WHERE id = (SELECT min(id) FROM notes)
