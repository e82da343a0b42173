"""What a model implies for the population: slopes of one outcome on others, and averaged coefficients."""
