"""Samples, policies, and their files."""
