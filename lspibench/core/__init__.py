"""The nouns: domains, bases, samples and policies."""
