"""One user does every careless thing at once, and a second user must not notice."""
