"""What every other part uses: errors, limits, validation, files and random streams."""
