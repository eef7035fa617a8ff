-- The worst reading of each gauge in `step` seconds from `time`. Ordered by time, so writing and expiry touch few pages.
CREATE TABLE readings (
  step INTEGER NOT NULL,
  time INTEGER NOT NULL,
  node TEXT NOT NULL,
  load REAL,
  memory REAL,
  temperature REAL,
  fan REAL,
  power REAL,
  PRIMARY KEY (step, time, node)
) WITHOUT ROWID;

CREATE TABLE faults (
  id INTEGER PRIMARY KEY,
  node TEXT NOT NULL,
  name TEXT NOT NULL,
  message TEXT NOT NULL,
  began REAL NOT NULL,
  ended REAL
);
CREATE INDEX faults_by_node ON faults (node);
CREATE INDEX faults_by_time ON faults (began, ended, name, node);
CREATE INDEX open_faults ON faults (id) WHERE ended IS NULL;

-- Sums for each UTC day. `sign` is empty for the whole cluster.
CREATE TABLE tallies (
  day INTEGER NOT NULL,
  sign TEXT NOT NULL,
  what TEXT NOT NULL,
  amount REAL NOT NULL,
  PRIMARY KEY (day, sign, what)
) WITHOUT ROWID;

-- A job's checkpoints, also those whose files are gone. `work` is the core seconds that its attempt had run by then.
CREATE TABLE checkpoint_log (
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  time REAL NOT NULL,
  size INTEGER NOT NULL,
  pause REAL NOT NULL,
  work REAL NOT NULL,
  restored BOOLEAN NOT NULL,
  PRIMARY KEY (job, number)
) WITHOUT ROWID;
