"""`egoaco check`: whether this machine computes rightly, and how fast."""
