"""Readers of users' files: tables, lists, corpus layouts, audio and vectors."""
