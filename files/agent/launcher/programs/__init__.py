"""What runs inside a job, as its user. Each job gets a copy, so nothing here imports the rest of the collection."""
