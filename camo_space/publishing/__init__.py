"""Pushing artifacts to the Hub, and deploying the Space."""
