WITH nearest AS MATERIALIZED (
    SELECT rowid AS id, distance FROM vectors WHERE vector MATCH :vector AND person = :person AND k = :limit
)
SELECT id, text, saved_at FROM nearest JOIN notes USING (id) ORDER BY distance, id
