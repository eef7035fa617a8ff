CREATE TABLE incidents (
  node TEXT NOT NULL,
  fault TEXT NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (node, fault)
) WITHOUT ROWID;

CREATE TABLE repairs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  node TEXT NOT NULL,
  fault TEXT NOT NULL,
  cause TEXT NOT NULL,
  playbook TEXT NOT NULL,
  disruptive INTEGER NOT NULL,
  started REAL NOT NULL,
  deadline REAL NOT NULL,
  verify REAL NOT NULL,
  cooldown REAL NOT NULL,
  clears INTEGER NOT NULL,
  outcome TEXT NOT NULL,
  ended REAL,
  detail TEXT NOT NULL
);
CREATE INDEX repairs_by_node ON repairs (node);
CREATE INDEX repairs_by_time ON repairs (started);

CREATE TABLE repair_output (repair INTEGER PRIMARY KEY, output TEXT NOT NULL);

CREATE TABLE outbox (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  channel TEXT NOT NULL,
  created REAL NOT NULL,
  due REAL NOT NULL,
  tries INTEGER NOT NULL,
  notice TEXT NOT NULL
);
CREATE INDEX outbox_by_due ON outbox (channel, due);
