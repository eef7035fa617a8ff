"""The web pages: drawn by the server, and kept fresh in the browser by one small script."""
