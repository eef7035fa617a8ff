ALTER TABLE invitations ADD COLUMN stateless INTEGER NOT NULL DEFAULT 0;

-- Only a stateless node has one: the address from which it may enrol again.
ALTER TABLE enrolled ADD COLUMN address TEXT;
