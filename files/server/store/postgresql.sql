-- What a new PostgreSQL database gets before the migrations.
CREATE SCHEMA nodemend;

-- With its text, so that any release can write a backup of it.
CREATE TABLE migrations (name text PRIMARY KEY, script text NOT NULL);

CREATE TABLE lease (epoch bigint NOT NULL, url text NOT NULL, expires timestamptz NOT NULL);
INSERT INTO lease VALUES (0, '', '-infinity');

-- The rest is built into SQLite. This counts the commits of others than the leader.
CREATE TABLE data_version (version bigint NOT NULL);
INSERT INTO data_version VALUES (0);

CREATE FUNCTION json_each(list text) RETURNS TABLE (key bigint, value text) LANGUAGE sql IMMUTABLE ROWS 10 AS $$
  SELECT place - 1, item FROM json_array_elements_text(list::json) WITH ORDINALITY AS items (item, place)
$$;

-- For paths of one key. PostgreSQL refuses a whole document for a NUL or half a surrogate pair anywhere in it.
CREATE FUNCTION json_extract(document text, path text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT regexp_replace(document, '\\u(0000|[dD][89a-fA-F]..)', '\\u003f', 'g')::json ->> substr(path, 3)
$$;

CREATE VIEW sqlite_sequence AS
SELECT left(sequencename, -7) AS name, coalesce(last_value, 0) AS seq FROM pg_sequences
WHERE schemaname = 'nodemend' AND sequencename LIKE '%\_id\_seq';

CREATE FUNCTION set_sequence() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  PERFORM setval(NEW.name || '_id_seq', NEW.seq);
  RETURN NEW;
END $$;
CREATE TRIGGER set_sequence INSTEAD OF UPDATE ON sqlite_sequence FOR EACH ROW EXECUTE FUNCTION set_sequence();
