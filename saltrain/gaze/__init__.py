"""Fixations, regions, densities, images, resizing and padding."""
