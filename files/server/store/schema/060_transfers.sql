-- Inputs have no job: they are a user's, by checksum. Results are one node's, of one attempt.
CREATE TABLE archives (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  user TEXT NOT NULL,
  sha256 TEXT NOT NULL,
  size INTEGER NOT NULL,
  job INTEGER,
  attempt INTEGER,
  node TEXT,
  complete BOOLEAN NOT NULL DEFAULT FALSE,
  fetched BOOLEAN NOT NULL DEFAULT FALSE,
  used REAL NOT NULL
);
CREATE INDEX archives_by_user ON archives (user, sha256);
CREATE INDEX archives_by_job ON archives (job) WHERE job IS NOT NULL;
CREATE INDEX archives_under_way ON archives (used) WHERE NOT complete;

-- The submissions that have live jobs, and their inputs.
CREATE TABLE archive_uses (submission INTEGER PRIMARY KEY, archive INTEGER NOT NULL);
CREATE INDEX uses_by_archive ON archive_uses (archive);

-- Results that have not been fetched are never here, however old.
CREATE VIEW spare_archives AS SELECT * FROM archives
WHERE CASE WHEN job IS NULL THEN id NOT IN (SELECT archive FROM archive_uses) ELSE fetched END;
