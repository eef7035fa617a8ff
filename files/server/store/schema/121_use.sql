-- What the attempts that have ended held and used on each UTC day. All but the two counts are core seconds.
CREATE TABLE daily_use (
  day INTEGER NOT NULL,
  user TEXT NOT NULL,
  queue TEXT NOT NULL,
  attempts INTEGER NOT NULL,
  failed_attempts INTEGER NOT NULL,
  cpu_seconds REAL NOT NULL,
  useful REAL NOT NULL,
  failed REAL NOT NULL,
  lost REAL NOT NULL,
  lost_unprotected REAL NOT NULL,
  PRIMARY KEY (day, user, queue)
) WITHOUT ROWID;

-- From when the report counts a fault: not while its node is drained, and never one that is a user's doing.
ALTER TABLE faults ADD COLUMN counted REAL;
UPDATE faults SET counted = began;
DROP INDEX faults_by_time;
CREATE INDEX faults_by_time ON faults (counted, ended, name, node);
DROP INDEX open_faults;
CREATE INDEX faults_by_end ON faults (ended);

-- A node's own events, among however many of its jobs'.
CREATE INDEX public_events_by_node ON events (node) WHERE node IS NOT NULL AND user IS NULL;

-- The results of each node's latest sweep, for when it dies while the server is away.
CREATE TABLE last_checks (node TEXT PRIMARY KEY, time REAL NOT NULL, results TEXT NOT NULL);
