SELECT label, count(*) FROM scores WHERE name = $name AND label IS NOT NULL GROUP BY label
