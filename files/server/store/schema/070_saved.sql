-- Small records, by subject. A lone value has an empty key.
CREATE TABLE saved (subject TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, key)) WITHOUT ROWID;

-- Only SQLite:
INSERT INTO saved SELECT key, '', value FROM settings WHERE key NOT IN ('clearing', 'test_jobs', 'backup');
INSERT INTO saved SELECT 'clearing', node.key, node.value FROM settings, json_each(settings.value) AS node
WHERE settings.key = 'clearing';
INSERT INTO saved SELECT 'test_jobs', entry.key, entry.value FROM settings, json_each(settings.value, '$.entries') AS entry
WHERE settings.key = 'test_jobs';
INSERT INTO saved SELECT 'test_revision', '', json_extract(value, '$.last_revision') FROM settings WHERE key = 'test_jobs';

-- Only SQLite:
-- A backup in the first format is known by the million job ids that it skips.
INSERT INTO settings SELECT 'backup', (SELECT max(time) FROM submissions) FROM settings
WHERE key = 'next_job' AND value - (SELECT max(id) FROM jobs) > 1000000 AND NOT EXISTS (SELECT 1 FROM settings WHERE key = 'backup');
-- What is left there is the mark of a backup, which `nodemend-server backup` sets in a database of any format.
DELETE FROM settings WHERE key != 'backup';

-- `started` is a date. The limits count on the steady clock.
ALTER TABLE repairs ADD COLUMN counted_from REAL NOT NULL DEFAULT 0;
UPDATE repairs SET counted_from = started;
