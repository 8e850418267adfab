SELECT name FROM scores GROUP BY name ORDER BY max(scored_at) DESC, name
