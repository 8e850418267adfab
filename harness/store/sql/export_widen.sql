-- A file's own rows, with NULL in the columns that it lacks.
COPY ((FROM {table} LIMIT 0) UNION ALL BY NAME FROM {theirs}) TO {widened} (FORMAT parquet, COMPRESSION zstd)
