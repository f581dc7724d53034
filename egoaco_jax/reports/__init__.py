"""Pictures, pages and text for people to read."""
