"""Files for nodes with no shared file system: the archive, and its way to and from the server."""
