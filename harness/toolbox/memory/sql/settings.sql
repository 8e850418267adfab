PRAGMA secure_delete = ON;  -- the text of a deleted note is overwritten
