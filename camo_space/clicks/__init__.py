"""Correcting a mask by clicks."""
