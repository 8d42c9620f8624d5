"""Pairs of photos and masks, from folders, annotation files and the Hub."""
