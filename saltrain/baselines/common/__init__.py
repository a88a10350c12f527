"""Colour, resizing, pyramid, filter and patch code that the baselines share.

Images are rows x columns, or rows x columns x channels, and float32 unless they are still 8-bit.
"""
