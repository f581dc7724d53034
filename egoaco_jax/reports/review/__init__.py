"""The page in which people correct drafts, and the folder that it lives in."""
