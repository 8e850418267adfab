-- A vector of zeros has no direction, and its distance of NaN would spoil the search's order. The bound, which every
-- real cosine distance is within, keeps it out of the search. Such notes come last, if there is room.
WITH nearest AS MATERIALIZED (
    SELECT rowid AS id, distance FROM vectors
    WHERE vector MATCH :vector AND person = :person AND k = :limit AND distance < 3
),
ranked AS (
    SELECT id, distance FROM nearest
    UNION ALL
    SELECT id, 3 FROM notes
    WHERE (SELECT count(*) FROM nearest) < :limit AND person = :person AND id NOT IN (SELECT id FROM nearest)
)
SELECT id, text, saved_at FROM ranked JOIN notes USING (id) ORDER BY distance, id LIMIT :limit
