"""Loading, trying and identifying the code that users bring."""
