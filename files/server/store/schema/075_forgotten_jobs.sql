-- Only SQLite:
-- A job that holds files in the job storage must have a record, or they can be neither fetched nor purged.
-- Where the record has expired, only the user and the time in the name of the job's directory are still known.
CREATE TEMPORARY TABLE forgotten AS
SELECT job, user, uid, CAST(strftime('%s', printf('%s-%s-%s:%s:%s',
  substr(stamp, 1, 4), substr(stamp, 5, 2), substr(stamp, 7, 5), substr(stamp, 12, 2), substr(stamp, 14, 2)
)) AS REAL) AS time
FROM (
  SELECT job, user, json_extract(record, '$.uid') AS uid, substr(json_extract(record, '$.directory'), -15) AS stamp
  FROM job_storage WHERE occupied AND job NOT IN (SELECT id FROM jobs)
);

-- Only SQLite:
INSERT INTO submissions (id, size, user, uid, time, spec, environment, script, indexes)
SELECT job, 1, user, uid, time, '{"directory":"/nonexistent","checkpoint":{}}', '{}', 'null', '[]' FROM forgotten;

-- Only SQLite:
INSERT INTO jobs (id, submission, user, state, ended, record)
SELECT job, job, user, 'cancelled', time, json_object(
  'state', 'cancelled', 'ended', time, 'reason', 'its record had expired, so its end and its directory are not known'
) FROM forgotten;

-- Only SQLite:
DROP TABLE forgotten;
