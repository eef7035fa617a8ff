CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- A host may hold two credentials while one replaces the other.
CREATE TABLE credentials (
  sha256 TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  duties TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX credentials_by_name ON credentials (name);

CREATE TABLE tokens (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  sha256 TEXT NOT NULL UNIQUE,
  label TEXT NOT NULL,
  user TEXT NOT NULL,
  uid INTEGER NOT NULL,
  operator INTEGER NOT NULL,
  created REAL NOT NULL,
  expires REAL NOT NULL
);

CREATE TABLE nodes (name TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  time REAL NOT NULL,
  kind TEXT NOT NULL,
  message TEXT NOT NULL,
  node TEXT,
  job INTEGER,
  user TEXT,
  key TEXT
);
CREATE UNIQUE INDEX events_by_key ON events (node, key) WHERE key IS NOT NULL;
CREATE INDEX events_by_node ON events (node) WHERE node IS NOT NULL;
CREATE INDEX events_by_user ON events (user);
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_by_job ON events (job) WHERE job IS NOT NULL;

-- The tasks of an array share one submission, whose id is the first task's.
CREATE TABLE submissions (
  id INTEGER PRIMARY KEY,
  size INTEGER NOT NULL,
  user TEXT NOT NULL,
  uid INTEGER NOT NULL,
  key TEXT,
  time REAL NOT NULL,
  spec TEXT NOT NULL,
  environment TEXT NOT NULL,
  script TEXT NOT NULL,
  indexes TEXT NOT NULL
);
CREATE UNIQUE INDEX submissions_by_key ON submissions (user, key) WHERE key IS NOT NULL;

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  submission INTEGER NOT NULL,
  user TEXT NOT NULL,
  state TEXT NOT NULL,
  ended REAL,
  record TEXT NOT NULL
);
CREATE INDEX jobs_by_user ON jobs (user);
CREATE INDEX jobs_by_user_and_state ON jobs (user, state);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE INDEX live_jobs ON jobs (id) WHERE ended IS NULL;
CREATE INDEX live_jobs_by_user ON jobs (user) WHERE ended IS NULL;

-- Attempts that have ended. A live one is in its job's record.
CREATE TABLE attempts (
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  nodes TEXT NOT NULL,
  started REAL NOT NULL,
  ended REAL NOT NULL,
  outcome TEXT NOT NULL,
  exit_code INTEGER,
  reason TEXT NOT NULL,
  PRIMARY KEY (job, number)
) WITHOUT ROWID;

CREATE TABLE output (
  job INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  offset INTEGER NOT NULL,
  data BLOB NOT NULL,
  PRIMARY KEY (job, attempt, offset)
);
