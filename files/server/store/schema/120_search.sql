-- For finding jobs by their name, and by the nodes on which they ran.
ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT '';

-- Only SQLite:
UPDATE jobs SET name = coalesce((SELECT json_extract(spec, '$.name') FROM submissions WHERE id = submission), '');

CREATE TABLE job_nodes (node TEXT NOT NULL, job INTEGER NOT NULL, PRIMARY KEY (node, job)) WITHOUT ROWID;

-- Only SQLite:
INSERT INTO job_nodes SELECT DISTINCT value, job FROM attempts, json_each(nodes);
