"""Running a domain: collecting samples and scoring policies."""
