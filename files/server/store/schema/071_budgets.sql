-- Only SQLite:
-- What each user's jobs take of the database, as jobs/budgets.py counts it.
INSERT INTO saved SELECT 'stored_bytes', user, sum(bytes) FROM (
  SELECT user, length(spec) + length(environment) + length(script) + length(indexes) + 600 * size AS bytes FROM submissions
  UNION ALL SELECT user, length(data) + 64 FROM output JOIN jobs ON id = job
) GROUP BY user;

-- Only a job that goes on from a checkpoint needs the script and the environment of one that has ended.
CREATE INDEX bulky_submissions ON submissions (id)
WHERE (environment != '{}' OR script != 'null') AND json_extract(spec, '$.checkpoint') IS NULL;
