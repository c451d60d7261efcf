"""Foreground, brain and tissue masks."""
