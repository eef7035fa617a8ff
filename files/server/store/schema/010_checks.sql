CREATE TABLE measurements (
  node TEXT NOT NULL,
  key TEXT NOT NULL,
  time REAL NOT NULL,
  seconds REAL NOT NULL,
  series TEXT NOT NULL,
  UNIQUE (node, key)
);

CREATE TABLE test_results (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  node TEXT NOT NULL,
  key TEXT NOT NULL,
  test TEXT NOT NULL,
  revision INTEGER NOT NULL,
  time REAL NOT NULL,
  occasion TEXT NOT NULL,
  status TEXT NOT NULL,
  message TEXT NOT NULL,
  seconds REAL,
  output TEXT NOT NULL,
  UNIQUE (node, key)
);
CREATE INDEX test_results_by_test ON test_results (test, node);
