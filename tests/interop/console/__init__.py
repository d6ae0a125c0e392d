"""Tests of the console and the API reference, in a real browser."""
