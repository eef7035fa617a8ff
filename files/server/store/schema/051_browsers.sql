-- A signed-in browser is a row of `tokens`, so it is listed and revoked like one. `parent` is the token that let it in.
CREATE TABLE browsers (
  token INTEGER PRIMARY KEY,
  key_sha256 TEXT,
  parent INTEGER
);
