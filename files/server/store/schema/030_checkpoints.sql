-- What each checkpointed job has in the job storage. `open` while the job lives or something waits to be removed.
CREATE TABLE job_storage (
  job INTEGER PRIMARY KEY,
  user TEXT NOT NULL,
  open BOOLEAN NOT NULL,
  occupied BOOLEAN NOT NULL,
  expires REAL,
  record TEXT NOT NULL
);
CREATE INDEX open_job_storage ON job_storage (job) WHERE open;
CREATE INDEX job_storage_by_user ON job_storage (user) WHERE occupied;
CREATE INDEX job_storage_by_expiry ON job_storage (expires) WHERE expires IS NOT NULL;
