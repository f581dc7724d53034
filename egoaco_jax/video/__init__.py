"""Video files: probing, decoding, colour, time and optical flow."""
