"""Asking a question, and deciding whether a response declines to answer it."""
