"""What runs inside a job, as its user. Each job gets a copy, so these import only what `kit` lists."""
