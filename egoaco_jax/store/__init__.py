"""What is kept on disk: runs, checkpoints, exports, and PyTorch's files."""
