CREATE TABLE invitations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  sha256 TEXT NOT NULL UNIQUE,
  prefix TEXT NOT NULL,
  places INTEGER NOT NULL,
  forget_after REAL NOT NULL,
  user TEXT NOT NULL,
  expires REAL NOT NULL
);

-- A node counts as enrolled only while it holds the credential that it enrolled with.
CREATE TABLE enrolled (
  name TEXT PRIMARY KEY,
  sha256 TEXT NOT NULL,
  forget_after REAL NOT NULL
) WITHOUT ROWID;
